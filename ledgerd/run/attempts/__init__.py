"""One attempt: running its host, watching its requests, and recording its result."""
