"""From a study to a plan: resolves it against plugins and providers, forecasts it and freezes it."""
