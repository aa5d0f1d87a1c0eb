python3 -c 'from stats import mean; assert mean([1, 2, 4, 4]) == 2.75'
