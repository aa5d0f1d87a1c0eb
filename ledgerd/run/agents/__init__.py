"""Running programs for an attempt: its folders, its sandbox, and the supervision of its processes."""
