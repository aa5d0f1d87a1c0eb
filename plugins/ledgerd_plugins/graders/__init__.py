"""The built-in graders, a module each."""
