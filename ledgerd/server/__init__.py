"""The daemon's process and its HTTP API."""
