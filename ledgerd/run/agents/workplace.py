"""Fresh folders, an environment and a door to the gateway, for the programs of one attempt."""

import asyncio
import os
import socket
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from aiohttp import web

from ledgerd.config import Environment
from ledgerd.programs import OWN_PYTHON, SYSTEM_PATH, InstalledProgram
from ledgerd.run.agents.process import Launch, Process
from ledgerd_contracts import Confinement, Output, Place, Program, Sandbox

INNER_PORT = 47831  # In a network of its own. Unusual, so that an agent's own servers can have the usual ones.
GIT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Agent"), ("EMAIL", "agent@example.invalid"))
}

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Premises:
    """What all of a run's workplaces share."""

    sandbox: Sandbox | None
    scratch_prefix: str
    secrets: Sequence[Path]


@dataclass(frozen=True)
class Equipment:
    program: InstalledProgram | None
    environment: Environment
    read_only: bool = False


class Workplace:
    def __init__(
        self, premises: Premises, equipment: Equipment, gateway: Handler | None = None, token: str = ""
    ) -> None:
        self._premises, self._equipment, self._token = premises, equipment, token
        self._server = web.Server(gateway, access_log=None) if gateway else None
        self._listeners: list[asyncio.Task[asyncio.Server]] = []
        self._port = INNER_PORT
        self.process: Process | None = None
        self.on_output: Callable[[], None] = lambda: None

    async def __aenter__(self) -> Self:
        self.root = Path(os.path.realpath(tempfile.mkdtemp(prefix=self._premises.scratch_prefix)))
        self.workspace, self.origin, self.home, self.tmp = (
            self.root / name for name in ("workspace", "origin.git", "home", "tmp")
        )
        for folder in (self.workspace, self.origin, self.home, self.tmp):
            folder.mkdir()
        if self._server and not self._has_own_network:
            listener = socket.create_server(("127.0.0.1", 0))
            self._port = listener.getsockname()[1]
            self._serve(listener)
        return self

    async def __aexit__(self, *_: object) -> None:
        for server in await asyncio.gather(*self._listeners):
            server.close()
        if self._server:
            self._server.pre_shutdown()
            await self._server.shutdown(0.1)
        await remove_folder(self.root)

    @property
    def place(self) -> Place:
        url = f"http://127.0.0.1:{self._port}"
        return Place(
            self.inside(self.workspace), self.inside(self.home), url, self._token, bool(self._premises.sandbox)
        )

    def inside(self, folder: Path) -> str:
        return self._premises.sandbox.inside(folder) if self._premises.sandbox else str(folder)

    async def execute(self, program: Program) -> Output:
        for name, data in program.home_files.items():
            path = self.home / name
            # An earlier program may have left a link for this write to follow.
            if path.resolve() != path:
                raise OSError(f"{name} in the agent's home is a link")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        launch = Launch(
            program, self._variables() | dict(program.variables), self.inside(self.workspace), self._confine
        )
        if self._server and self._has_own_network:
            launch = replace(launch, inner_port=self._port, on_listener=self._serve)
        self.process = Process(launch, self.on_output)
        return await self.process.run()

    @property
    def _has_own_network(self) -> bool:
        return self._premises.sandbox is not None and self._premises.sandbox.has_own_network

    def _serve(self, listener: socket.socket) -> None:
        if self._server:
            self._listeners.append(
                asyncio.create_task(asyncio.get_running_loop().create_server(self._server, sock=listener))
            )

    def _variables(self) -> dict[str, str]:
        program, environment = self._equipment.program, self._equipment.environment
        programs = [str(each.parent) for each in program.with_interpreters()] if program else []
        path = [*environment.path, *(each for each in programs if each not in SYSTEM_PATH), *SYSTEM_PATH]
        return {
            "PATH": ":".join(dict.fromkeys(path)),
            "HOME": self.inside(self.home),
            "TMPDIR": self.inside(self.tmp),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "GIT_CONFIG_NOSYSTEM": "1",
            **GIT_IDENTITY,
            **environment.variables,
        }

    def _confine(self, argv: Sequence[str]) -> list[str]:
        sandbox, equipment = self._premises.sandbox, self._equipment
        if sandbox is None:
            return list(argv)
        needed = [*OWN_PYTHON.needs(), *(equipment.program.needs() if equipment.program else ())]
        work = [self.workspace, self.origin]
        confinement = Confinement(
            writable=[self.home, self.tmp, *([] if equipment.read_only else work)],
            unwritable=work if equipment.read_only else [],
            shared=[*dict.fromkeys([*map(Path, equipment.environment.mounts), *needed])],
            hidden=self._premises.secrets,
        )
        return sandbox.command(confinement, argv)


async def remove_folder(folder: Path) -> None:
    """These two cope with any depth and permissions that an agent leaves, and follow no link inside."""
    script = 'rm -rf -- "$0" || { chmod -R u+rwX -- "$0"; rm -rf -- "$0"; }'
    remover = await asyncio.create_subprocess_exec(
        "/bin/sh", "-c", script, folder, env={"PATH": ":".join(SYSTEM_PATH)}, stderr=asyncio.subprocess.DEVNULL
    )
    await remover.wait()
