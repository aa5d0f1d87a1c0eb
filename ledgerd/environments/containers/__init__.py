"""Docker and Podman as environments. The engine may be on another machine: only its command line is used."""
