"""A study as the client sends it and the daemon freezes it. `trialctl.study` reads one; `plans` resolves it."""
