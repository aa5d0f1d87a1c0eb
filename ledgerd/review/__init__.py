"""Blinded labelling."""
