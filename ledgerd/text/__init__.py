"""Text as people write and read it: TOML, amounts, refusals, and what is safe for a terminal."""
