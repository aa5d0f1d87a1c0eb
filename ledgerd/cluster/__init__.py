"""Attempts on other machines. Dask only places them: it may run a task twice, and the claim decides."""
