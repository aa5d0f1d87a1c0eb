python3 -c 'from text import slug; assert slug("A  Second TITLE") == "a-second-title"'
