"""One container. It is a single `run` of the engine, whose standard input and output carry everything."""

import asyncio
import io
import itertools
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import IO, Any

import msgspec

from ledgerd.environments.containers.channel import Channel
from ledgerd.environments.containers.engine import Engine, EngineError
from ledgerd.environments.containers.store import Store, Stored
from ledgerd.environments.inside.frames import GATEWAY_PORT, PIECE_BYTES, ROOT
from ledgerd.environments.output_capture import Stderr
from ledgerd_contracts.environments import Command, Entry, Folder, Instance, Requirements, Root, Stamp

OWNER_LABEL = "ledgerd.owner"
PATHS_AT_ONCE = 1000
EXIT_PATIENCE_S = 60
_SUPERVISE = "from ledgerd.environments.inside.supervisor import main; main()"
# The engine would otherwise keep all that passes on its disk, and run the image's own checks beside the agent.
_ALWAYS = (
    "--interactive",
    "--rm",
    "--log-driver=none",
    "--no-healthcheck",
    "--init=false",
    "--stop-timeout=0",
    "--user=0:0",
    "--workdir=/",
)
_turns = itertools.count()


def naming(owner: str) -> tuple[str, list[str]]:
    """A new container's name, and the flags by which it is found again."""
    name = f"ledgerd-{secrets.token_hex(8)}"
    return name, [f"--name={name}", f"--label={OWNER_LABEL}={owner}"]


async def remove(engine: Engine, containers: Sequence[str]) -> None:
    with suppress(OSError):
        await engine.call("rm", "--force", "--volumes", *containers, timeout_s=EXIT_PATIENCE_S)


class Container(Instance):
    python = (f"{ROOT}/python",)
    own_programs = (f"{ROOT}/bin", f"{ROOT}/agent/bin")

    def __init__(self, engine: Engine, store: Store, owner: str, image: Stored, wanted: Requirements) -> None:
        self._engine, self._store, self._image, self._wanted = engine, store, image, wanted
        self._name, self._flags = naming(owner)
        self._loop, self._one_command = asyncio.get_running_loop(), asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        wanted, image = self._wanted, self._image
        workdir = f"{ROOT}/workspace" if wanted.empty_workspace else image.workdir
        flags = [*_ALWAYS, *self._flags, *self._engine.limit_flags(wanted.limits)]
        flags += [] if wanted.network else ["--network=none", "--hostname=localhost"]
        flags += ["--http-proxy=false", "--image-volume=ignore"] * self._engine.machine.is_podman
        flags += [
            f"--shm-size={wanted.limits.memory_mb or self._engine.machine.memory_mb}m"
        ]  # Browsers need over 64 MB.
        flags += [f"--tmpfs={workdir}:ro"] * wanted.read_only
        flags += [f"--platform={image.platform}"] * (image.platform != self._engine.machine.platform)
        command = self._engine.command("run", *flags, f"--entrypoint={self.python[0]}", image.id, "-c", _SUPERVISE)
        self._process = await asyncio.create_subprocess_exec(
            *command, env=self._engine.variables, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        self._channel = Channel(self._process, wanted.serve_connection)
        order: dict[str, Any] = {
            "user": wanted.user or image.user,
            "workdir": workdir,
            "port": 0 if wanted.network else GATEWAY_PORT,  # That network may be shared.
            "variables": image.variables,
            "limits": msgspec.to_builtins(wanted.limits),
            "turn": next(_turns),
            "as_published": wanted.entrypoint,
            "entrypoint": image.entrypoint * wanted.entrypoint,
        }
        try:
            facts, _ = await self._channel.ask("begin", order)
        except OSError as error:
            raise error if isinstance(error, EngineError) else OSError(error.strerror or error) from None
        self.gateway_port = facts["port"]
        self._folders: dict[str, str] = facts["folders"]
        self.held_limits, self.variables = frozenset(facts["held"]), facts["variables"] | image.variables
        self.watched_limits = order["limits"].keys() - self.held_limits

    def path(self, folder: Folder) -> str:
        return self._folders[folder]

    def put(self, folder: Root, entries: Iterable[Entry]) -> None:
        rows: list[list[object]] = []
        contents = bytearray()
        for entry in entries:
            with entry.data.open("rb") if isinstance(entry.data, Path) else io.BytesIO(entry.data) as file:
                contents += (piece := file.read(PIECE_BYTES))
                rows.append([entry.path, entry.kind, len(piece), entry.executable, entry.link, entry.status])
                if len(contents) >= PIECE_BYTES or len(rows) == PATHS_AT_ONCE:
                    self._ask("put", folder, rows, data=bytes(contents))
                    rows, contents = [], bytearray()
                while piece := file.read(PIECE_BYTES):
                    self._ask("append", folder, entry.path, entry.status, data=piece)
        if rows:
            self._ask("put", folder, rows, data=bytes(contents))

    def walk(self, folder: Root, below: str = "", skip: Collection[str] = ()) -> Iterator[tuple[str, Stamp]]:
        walk, _ = self._ask("walk", folder, below, list(skip))
        while stamps := self._ask("stamps", walk)[0]:
            yield from ((path, Stamp(*stamp)) for path, stamp in stamps)

    def take(self, folder: Root, paths: Iterable[str]) -> Iterator[Entry]:
        names, done = list(paths), 0
        while done < len(names):
            rows, data = self._ask("take", folder, names[done : done + PATHS_AT_ONCE])
            done, contents = done + len(rows), io.BytesIO(data)
            for path, kind, size, executable, link, status in rows:
                pieces = [contents.read(size)]
                while len(pieces[-1]) == PIECE_BYTES:
                    pieces.append(self._ask("read", folder, path, len(pieces) * PIECE_BYTES)[1])
                yield Entry(path, kind, b"".join(pieces), executable, link, status and tuple(status))

    async def run(self, command: Command, as_root: bool = False) -> int | None:
        async with self._one_command:
            code, passed = await self._channel.run(command, as_root, EXIT_PATIENCE_S)
        self.passed_limit = self.passed_limit or passed
        return code

    async def output_of(self, *argv: str, as_root: bool = False) -> str:
        """For ledgerd's own short commands. Raises OSError."""
        printed, said = Stderr(), Stderr()
        variables = {**self.variables, "HOME": "/dev/shm", "DO_NOT_TRACK": "1"}  # No image keeps that home.
        command = Command(argv, variables, b"", printed.feed, said.feed, asyncio.Event(), is_limited=False)
        timer = self._loop.call_later(EXIT_PATIENCE_S, command.ended.set)
        code = await self.run(command, as_root)
        timer.cancel()
        if code != 0:
            raise EngineError(f"it exited with {code}" if code else "it did not finish", said.finish()[0])
        return printed.finish()[0]

    async def unpack(self, archive: IO[bytes]) -> None:
        await self._engine.unpack(archive, self._name)

    async def borrow(self, below: str) -> None:
        await self._channel.ask("borrow", below)

    async def save(self, image: str) -> None:
        await self._channel.ask("tidy")
        await self.commit(image)

    async def commit(self, image: str) -> None:
        await self._engine.call("commit", "--pause=false", self._name, self._store.expect(image))
        await asyncio.to_thread(self._store.add, image, self._image)

    async def stop(self) -> None:
        if process := self._process:
            self._channel.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), EXIT_PATIENCE_S)
            if process.returncode != 0:  # The engine may not have come to remove it.
                await remove(self._engine, [self._name])
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    def _ask(self, *message: object, data: bytes = b"") -> tuple[Any, bytes]:
        """From a thread."""
        return asyncio.run_coroutine_threadsafe(self._channel.ask(*message, data=data), self._loop).result()
