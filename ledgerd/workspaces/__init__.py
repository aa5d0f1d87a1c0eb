"""An attempt's files: how they start, what the agent changed, and the result that graders get."""
