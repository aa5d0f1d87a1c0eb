"""The client's side of a blinded review."""
