"""Turns a repository's history into cases."""
