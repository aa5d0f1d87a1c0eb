"""Reads a study's folder into a draft. It runs where the files are, and needs no daemon."""
