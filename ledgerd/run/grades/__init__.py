"""Grading stored evidence, in worker processes."""
