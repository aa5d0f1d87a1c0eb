"""Cases, in each form that people keep them in."""
