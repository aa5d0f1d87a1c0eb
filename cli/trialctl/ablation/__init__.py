"""`ablate` and `trim`: the studies that they write."""
