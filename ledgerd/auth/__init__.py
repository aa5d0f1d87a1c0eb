"""Keys, and the signed requests with which a client or a worker reaches a shared daemon."""
