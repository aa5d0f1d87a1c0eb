"""Talking to the daemon: starting it, calling it, signing for it and holding it to its history."""
