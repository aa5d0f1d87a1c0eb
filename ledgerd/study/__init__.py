"""Reading a study folder, checking it and freezing it into a plan."""
