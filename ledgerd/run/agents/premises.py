"""Chooses a run's sandbox, and clears away the folders of a daemon that died."""

import hashlib
import os
import tempfile
from pathlib import Path

from ledgerd.errors import BadInput
from ledgerd.home import Home, client_folder
from ledgerd.run.agents.workplace import Premises, remove_folder
from ledgerd.run.services import Services
from ledgerd_contracts import Sandbox, Unavailable


def usable_sandbox(services: Services) -> Sandbox | Unavailable:
    try:
        sandbox = services.registry.sandboxes.find(services.config.sandbox)()
    except BadInput as error:
        return Unavailable("sandbox_unknown", f"In ledgerd.toml: {error.message}")
    return sandbox.unavailable() or sandbox


def premises_of(services: Services, sandbox: Sandbox | None) -> Premises:
    config = services.config
    files = [*(each.key_file for each in config.providers.values()), *(each.file for each in config.logins.values())]
    secrets = [
        services.home.path,
        client_folder(),
        *map(Path, filter(None, files)),
    ]
    return Premises(sandbox, _scratch_prefix(services.home), secrets)


def _scratch_prefix(home: Home) -> str:
    return f"ledgerd-{hashlib.sha256(os.fsencode(home.path)).hexdigest()[:12]}-"


async def remove_leftovers(home: Home) -> None:
    """The home's lock shows that no other daemon is using them."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_scratch_prefix(home)}*"):
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            await remove_folder(folder)
