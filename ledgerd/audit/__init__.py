"""Checking a ledger without trusting its daemon."""
