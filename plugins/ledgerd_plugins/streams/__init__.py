"""Readers for what agent CLIs print. Each gives a Transcript, whatever the stream holds."""
