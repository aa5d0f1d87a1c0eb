"""What the arms did differently, from stored evidence and usage. It describes, and decides nothing."""
