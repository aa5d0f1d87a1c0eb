"""The built-in hosts, a module each."""
