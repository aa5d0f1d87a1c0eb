"""Instances that are folders on this machine. Their programs run in a Sandbox, or else a process group."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import starmap
from pathlib import Path
from typing import get_args

import msgspec

from ledgerd.environments.inside import files
from ledgerd.environments.inside.frames import GATEWAY_PORT
from ledgerd.environments.limits import usable_memory
from ledgerd.environments.process import Process, Watching
from ledgerd.environments.programs import OWN_PYTHON, SYSTEM_PATH
from ledgerd.files import appearing, remove_folder
from ledgerd_contracts import Confinement, Sandbox, Unavailable
from ledgerd_contracts.environments import Command, Entry, Environment, Folder, Instance, Requirements, Root, Stamp
from ledgerd_contracts.images import Limits

_SAVED = ("workspace", "origin.git", "home")
_MENTIONS = "mentions.json"
REMOVAL_PATIENCE_S = 0.1
MOST_UNAWAITED = 2  # So that copies cannot pile up on the disk.

_REMOVERS = ThreadPoolExecutor(8, "remover")  # A process waits for these before it exits.
_removals: set[Future[None]] = set()


class LocalEnvironment(Environment):
    name = "local"

    def __init__(self, storage: Path, label: str, sandbox: Sandbox | None) -> None:
        super().__init__(storage, label)
        self.sandbox = sandbox

    def unavailable(self) -> Unavailable | None:
        return self.sandbox.unavailable() if self.sandbox else None

    def capacity(self) -> Limits:
        return Limits(usable_memory() >> 20, disk_mb=shutil.disk_usage(tempfile.gettempdir()).free >> 20)

    def has(self, image: str) -> bool:
        return (self.storage / image).is_dir()

    async def start(self, requirements: Requirements) -> Instance:
        instance = LocalInstance(self, requirements)
        try:
            await instance.fill()
        except BaseException:
            await instance.stop()
            raise
        return instance

    async def clear_leftovers(self) -> None:
        for folder in Path(tempfile.gettempdir()).glob(f"{self.label}-*"):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                await asyncio.to_thread(remove_folder, folder)


class LocalInstance(Instance):
    def __init__(self, environment: LocalEnvironment, requirements: Requirements) -> None:
        self._storage, self._sandbox, self._requirements = environment.storage, environment.sandbox, requirements
        self._root = Path(os.path.realpath(tempfile.mkdtemp(prefix=f"{environment.label}-")))
        self._has_own_network = self._sandbox is not None and self._sandbox.has_own_network
        self.gateway_port = GATEWAY_PORT
        # Without a sandbox, nothing tells an attempt's processes from the machine's others.
        limits = msgspec.to_builtins(requirements.limits) if self._sandbox and sys.platform == "linux" else {}
        self._watching = Watching(limits, [self.path(each) for each in get_args(Folder)])

    async def fill(self) -> None:
        if image := self._requirements.image:
            os.utime(self._storage / image)  # So that it counts as in use.
            await _copy(self._storage / image, self._root)
            await asyncio.to_thread(self._relocate, self._storage / image / _MENTIONS)
        for folder in get_args(Folder):
            (self._root / folder).mkdir(exist_ok=True)
        if self._requirements.serve_gateway and not self._has_own_network:
            listener = socket.create_server(("127.0.0.1", 0))
            self.gateway_port = listener.getsockname()[1]
            self._requirements.serve_gateway(listener)

    def path(self, folder: Folder) -> str:
        return self._sandbox.inside(self._root / folder) if self._sandbox else str(self._root / folder)

    def put(self, folder: Root, entries: Iterable[Entry]) -> None:
        files.put(f"{self._root}/{folder}", entries)

    def walk(self, folder: Root, below: str = "", skip: Collection[str] = ()) -> Iterator[tuple[str, Stamp]]:
        return ((path, Stamp(*stamp)) for path, stamp in files.walk(f"{self._root}/{folder}", below, skip))

    def take(self, folder: Root, paths: Iterable[str]) -> Iterator[Entry]:
        return starmap(Entry, files.take(f"{self._root}/{folder}", paths))

    async def run(self, command: Command) -> int | None:
        serve = self._requirements.serve_gateway if self._has_own_network else None
        watching = self._watching if command.is_limited and self._watching.limits else None
        code = await Process(command, self.path("workspace"), self._confine, self.gateway_port, serve, watching).run()
        self.passed_limit, self.watched_limits = self._watching.passed, self._watching.watched
        return code

    async def save(self, image: str) -> None:
        with appearing(self._storage / image) as draft:
            await _copy(self._root, draft)
            (draft / _MENTIONS).write_text(json.dumps(await asyncio.to_thread(self._mentions)))

    async def stop(self) -> None:
        # Removing a large copy takes half as long as making it, and the attempt's result need not wait for that.
        removal = _REMOVERS.submit(remove_folder, self._root)
        _removals.add(removal)
        removal.add_done_callback(_removals.discard)
        may_go_on = self._requirements.image and len(_removals) <= MOST_UNAWAITED
        await asyncio.to_thread(wait, [removal], REMOVAL_PATIENCE_S if may_go_on else None)

    def _confine(self, argv: Sequence[str]) -> list[str]:
        if self._sandbox is None:
            return list(argv)
        wanted = self._requirements
        work, own = ([self._root / name for name in pair] for pair in (("workspace", "origin.git"), ("home", "tmp")))
        confinement = Confinement(
            writable=own if wanted.read_only else [*own, *work],
            unwritable=work if wanted.read_only else [],
            shared=[*dict.fromkeys([*wanted.shared, *OWN_PYTHON.needs()])],
            hidden=wanted.hidden,
            network=wanted.network,
        )
        return self._sandbox.command(confinement, argv)

    def _mentions(self) -> dict[str, list[str]]:
        """Where each copy has its own path, the text files and links that hold this one's, as editable installs do."""
        if self._root.name not in self.path("workspace") + self.path("home"):
            return {}
        command = ["grep", "-rlIF", "--null", "--", self._root.name, *_SAVED]
        found = subprocess.run(command, cwd=self._root, env=_VARIABLES, capture_output=True, check=False).stdout
        paths = [os.fsdecode(each) for each in found.split(b"\0")[:-1]]
        links = [path for path, stamp in files.walk(str(self._root), "", ["tmp"]) if Stamp(*stamp).kind == "link"]
        paths += [
            each.path for each in starmap(Entry, files.take(str(self._root), links)) if self._root.name in each.link
        ]
        return {str(self._root): paths}

    def _relocate(self, mentions: Path) -> None:
        for old, paths in json.loads(mentions.read_text()).items():
            for entry in starmap(Entry, files.take(str(self._root), paths)):
                data = entry.data if isinstance(entry.data, bytes) else b""
                moved = entry._replace(
                    data=data.replace(os.fsencode(old), os.fsencode(self._root)),
                    link=entry.link.replace(old, str(self._root)),
                )
                files.put(str(self._root), [moved])


_VARIABLES = {"PATH": ":".join(SYSTEM_PATH), "LC_ALL": "C"}


async def _copy(source: Path, target: Path) -> None:
    """With its times, so that builds stay fresh and git need not read every file again."""
    command = ["cp", "-a", "--", *(str(source / name) for name in _SAVED), str(target)]
    copier = await asyncio.create_subprocess_exec(*command, env=_VARIABLES, stderr=subprocess.PIPE)
    try:
        said = (await copier.communicate())[1]
    finally:
        if copier.returncode is None:
            copier.kill()
            await copier.wait()
    if copier.returncode:
        raise OSError(f"the prepared files could not be copied: {said.decode(errors='replace').strip()[-300:]}")
