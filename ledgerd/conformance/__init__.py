"""The conformance kit for hosts and graders. It is free, and calls only the scripted provider."""
