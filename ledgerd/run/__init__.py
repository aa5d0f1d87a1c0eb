"""Scheduling units, running attempts and grading their evidence."""
