"""Chooses a run's sandbox, and clears away the folders of a daemon that died."""

import hashlib
import os
import tempfile
from pathlib import Path

from ledgerd.config import Config
from ledgerd.errors import BadInput
from ledgerd.home import Home, client_folder
from ledgerd.registry import Registry
from ledgerd.run.agents.workplace import Premises, remove_folder
from ledgerd.run.services import Services
from ledgerd_contracts import Sandbox, Unavailable


def usable_sandbox(services: Services) -> Sandbox | Unavailable:
    return sandbox_named(services.config, services.registry)


def sandbox_named(config: Config, registry: Registry) -> Sandbox | Unavailable:
    try:
        sandbox = registry.sandboxes.find(config.sandbox)()
    except BadInput as error:
        return Unavailable("sandbox_unknown", f"In ledgerd.toml: {error.message}")
    return sandbox.unavailable() or sandbox


def premises_of(services: Services, sandbox: Sandbox | None) -> Premises:
    return premises_at(services.home, services.config, sandbox)


def premises_at(home: Home, config: Config, sandbox: Sandbox | None, prefix: str = "") -> Premises:
    """A `prefix` keeps its folders from the clearing that a daemon with the same home does."""
    files = [
        *(each.key_file for each in (*config.providers.values(), config.server, config.cluster) if each),
        *(each.file for each in config.logins.values()),
    ]
    return Premises(
        sandbox, prefix + _scratch_prefix(home), [home.path, client_folder(), *map(Path, filter(None, files))]
    )


def _scratch_prefix(home: Home) -> str:
    return f"ledgerd-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:12]}-"


async def remove_leftovers(home: Home) -> None:
    """The home's lock shows that no other daemon is using them."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_scratch_prefix(home)}*"):
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            await remove_folder(folder)
