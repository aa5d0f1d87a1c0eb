"""The built-in hosts and graders. They use only what any other plugin can use."""
