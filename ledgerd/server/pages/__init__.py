"""What the daemon serves to browsers."""
