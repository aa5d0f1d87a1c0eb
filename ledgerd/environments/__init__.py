"""Where programs run: choosing an environment, an instance of it, and the built-in one on this machine."""
