"""The daemon's long-lived parts, which every run shares."""

import os
from dataclasses import dataclass

from ledgerd.config import Config
from ledgerd.gateway.fair_queue import FairQueue
from ledgerd.gateway.gateway import Gateway
from ledgerd.home import Home
from ledgerd.log.ledger import Ledger
from ledgerd.registry import Registry
from ledgerd_contracts.codes import Reason

Obstacle = tuple[Reason, str]


@dataclass(frozen=True)
class Services:
    home: Home
    config: Config
    registry: Registry
    ledger: Ledger
    gateway: Gateway
    slots: FairQueue  # For the attempts of all runs.

    @property
    def variables(self) -> dict[str, str]:
        """The daemon's own without the providers' keys, for the helpers that it starts."""
        keys = self.config.secret_variables
        return {name: value for name, value in os.environ.items() if name not in keys}
