"""`[setup]`: builds what the cases need, once for each set of dependency files, and keeps it as an image."""
