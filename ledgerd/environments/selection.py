"""Chooses a run's environment, and clears away the instances of a daemon that died."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from ledgerd.config import Config
from ledgerd.environments.local import LocalEnvironment
from ledgerd.errors import BadInput
from ledgerd.home import Home, client_folder
from ledgerd.registry import Registry
from ledgerd_contracts import Unavailable
from ledgerd_contracts.environments import Environment

NO_SANDBOX = "none"


@dataclass(frozen=True)
class RunEnvironment:
    """The environment that a run uses, with what all its instances share."""

    backend: Environment
    name: str  # Of the sandbox or environment plugin.
    cache: Path
    secrets: list[Path]

    @property
    def is_sandboxed(self) -> bool:
        return self.name != NO_SANDBOX


def unconfined(home: Home, config: Config, prefix: str = "") -> RunEnvironment:
    """A `prefix` keeps its instances from the clearing that a daemon with the same home does."""
    environment = LocalEnvironment(home.cache / "images", _label(home, prefix), None)
    return RunEnvironment(environment, NO_SANDBOX, home.cache, _secrets(home, config))


def confined(
    home: Home, config: Config, registry: Registry, prefix: str = "", needs_images: bool = False
) -> RunEnvironment | Unavailable:
    try:
        environment = _configured(home, config, registry, prefix)
    except BadInput as error:
        return Unavailable("sandbox_unknown", f"In ledgerd.toml: {error.message}")
    return environment.unavailable() or RunEnvironment(environment, config.sandbox, home.cache, _secrets(home, config))


def _configured(home: Home, config: Config, registry: Registry, prefix: str) -> Environment:
    if plugin := registry.environments.classes.get(config.sandbox):
        return plugin(home.path / "environments" / plugin.name, _label(home, prefix))
    return LocalEnvironment(home.cache / "images", _label(home, prefix), registry.sandboxes.find(config.sandbox)())


def _secrets(home: Home, config: Config) -> list[Path]:
    files = [
        *(each.key_file for each in (*config.providers.values(), config.server, config.cluster) if each),
        *(each.credentials_file for each in config.providers.values()),
        *(each.file for each in config.logins.values()),
    ]
    return [home.path, client_folder(), *map(Path, filter(None, files))]


def _label(home: Home, prefix: str) -> str:
    return f"{prefix}ledgerd-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:12]}"


async def remove_leftovers(home: Home, config: Config, registry: Registry) -> None:
    """The home's lock shows that no other daemon is using them."""
    await unconfined(home, config).backend.clear_leftovers()
    try:
        if config.sandbox in registry.environments.classes:
            await _configured(home, config, registry, "").clear_leftovers()
    except Exception:
        logging.exception("The environment `%s` could not clear its leftovers.", config.sandbox)
