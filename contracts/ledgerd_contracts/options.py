"""Typed plugin options, and the error that refuses them."""

from typing import dataclass_transform

import msgspec


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Options(msgspec.Struct, frozen=True):
    """Subclass this with one field per key of the plugin's table in `study.toml`."""


class SetupError(Exception):
    """The study cannot run as written. `option` names the key at fault, so the user gets its line."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option
