"""Git repositories as the source of cases: reading one, storing its history once, and checking a commit out."""
