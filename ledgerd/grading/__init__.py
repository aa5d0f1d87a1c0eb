"""Running graders, for the daemon and for `check`, `mine` and `verify` alike."""
