"""The only way to a provider: reserve, forward, meter, record."""
