"""The interface of a sandbox: one command line that confines a program, from which the daemon makes an environment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ledgerd_contracts.records import Record


class Unavailable(Record):
    code: str
    fix: str


@dataclass(frozen=True, slots=True)
class Confinement:
    """Beyond the system's own programs and libraries, this is all that may be seen."""

    writable: Sequence[Path]  # Folders of this attempt, which appear where `Sandbox.inside` says.
    unwritable: Sequence[Path]  # The same, but read-only.
    shared: Sequence[Path]  # Programs and toolchains: read-only, under their own paths.
    hidden: Sequence[Path]  # Must stay out of sight even where they lie within the above.
    network: bool = False  # For a set-up: the machine's own network, with what looking up names needs.


class Sandbox(ABC):
    name: ClassVar[str]
    # If so, the daemon opens the gateway's port from inside. Otherwise it is on the machine's own loopback.
    has_own_network: ClassVar[bool]

    @abstractmethod
    def unavailable(self) -> Unavailable | None:
        """Why it cannot be used on this machine, found by trying it."""

    @abstractmethod
    def inside(self, folder: Path) -> str:
        """Where one of the attempt's folders appears."""

    @abstractmethod
    def command(self, confinement: Confinement, argv: Sequence[str]) -> list[str]:
        """Runs `argv` with the same open descriptors, and exits only once every process inside is gone."""
