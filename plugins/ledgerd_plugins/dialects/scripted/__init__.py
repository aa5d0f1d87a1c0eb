"""How the scripted provider speaks each built-in API."""
