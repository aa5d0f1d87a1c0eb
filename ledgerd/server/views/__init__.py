"""What the routes and pages give, worked out from the ledger's state."""
