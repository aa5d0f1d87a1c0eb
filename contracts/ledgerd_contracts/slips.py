"""The released name of `syntax_hints`."""

from ledgerd_contracts.syntax_hints import invisible_in, json_slip, toml_slip

__all__ = ["invisible_in", "json_slip", "toml_slip"]
