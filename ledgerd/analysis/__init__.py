"""Statistics, verdicts and reports."""

# Frozen in each plan. A release that changes any figure adds a version and keeps the earlier ones.
ANALYSIS_VERSION = 1
