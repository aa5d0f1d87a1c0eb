"""Traces and tables in the forms that other tools read, made from what the API gives."""
