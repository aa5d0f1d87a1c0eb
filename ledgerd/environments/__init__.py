"""The built-in environments, whose instances are folders on this machine, and the choice among all of them."""
