"""Code that runs inside an instance, for every command or container. It imports few modules, and only standard ones."""
