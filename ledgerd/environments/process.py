"""One command under its reaper, from launch until its whole process tree is gone."""

import asyncio
import itertools
import marshal
import os
import secrets
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from ledgerd.environments.inside import usage
from ledgerd.environments.programs import OWN_PYTHON
from ledgerd_contracts.environments import Command

REAPER_SOURCE = Path(__file__).with_name("reaper.py").read_text()
EXIT_PATIENCE_S = 10
CHUNK_BYTES = 2**16


@dataclass
class Watching:
    """What an instance's commands may use, and what the reapers of its earlier ones have found."""

    limits: dict[str, float]
    folders: list[str]
    turn: int = field(default_factory=itertools.count().__next__)
    since_ns: int = 0
    written: int = 0
    watched: list[str] = field(default_factory=list)
    passed: str | None = None

    def order(self) -> tuple[Any, ...]:
        self.since_ns = self.since_ns or usage.file_time_ns()
        return _usage_code(), self.limits, self.folders, self.turn, self.since_ns, self.written

    def note(self, control: socket.socket) -> None:
        with suppress(OSError, ValueError):
            passed, written, *self.watched = control.recv(1000).decode().split(" ")
            self.passed, self.written = passed if passed in self.limits else self.passed, int(written)


@cache
def _usage_code() -> CodeType:
    return compile(Path(usage.__file__).read_text(), "usage", "exec")


@dataclass(frozen=True)
class Process:
    command: Command
    cwd: str
    confine: Callable[[Sequence[str]], list[str]]
    port: int
    on_listener: Callable[[socket.socket], None] | None  # If given, the reaper opens the port from inside.
    watching: Watching | None = None

    async def run(self) -> int | None:
        process = self
        control, theirs = socket.socketpair()
        with control:
            with theirs:
                argv = [OWN_PYTHON.path, "-I", "-S", "-c", REAPER_SOURCE, str(theirs.fileno())]
                if sys.platform == "linux":
                    argv = self.confine(argv)
                else:
                    process, argv = self._watched(argv, theirs.fileno())
                # Spawned from the loop's thread: a sandbox dies with the thread that started it.
                pipes = asyncio.subprocess.PIPE
                reaper = await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=pipes,
                    stdout=pipes,
                    stderr=pipes,
                    env={},
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            return await process._supervise(reaper, control)

    def _watched(self, reaper: list[str], descriptor: int) -> tuple["Process", list[str]]:
        from ledgerd.environments import process_tree  # It imports psutil, which Linux has no need of here.

        mark = secrets.token_hex(16)
        marked = replace(self.command, variables={**self.command.variables, process_tree.MARK: mark})
        watcher = [sys.executable, "-I", process_tree.__file__, mark, str(descriptor)]
        return replace(self, command=marked), [*watcher, *self.confine([*reaper, "--group-only"])]

    async def _supervise(self, reaper: asyncio.subprocess.Process, control: socket.socket) -> int | None:
        readers = [
            read_chunks(reaper.stdout, self.command.on_stdout),
            read_chunks(reaper.stderr, self.command.on_stderr),
        ]
        done: asyncio.Future[Any] = asyncio.gather(reaper.wait(), *readers)
        helpers = [asyncio.create_task(each) for each in (self.command.ended.wait(), self._instruct(reaper, control))]
        try:
            await asyncio.wait([done, helpers[0]], return_when=asyncio.FIRST_COMPLETED)
            if self.watching and done.done():
                self.watching.note(control)
            return reaper.returncode
        finally:
            for helper in helpers:
                helper.cancel()
            with suppress(OSError):
                control.shutdown(socket.SHUT_RDWR)
            await asyncio.wait([done], timeout=EXIT_PATIENCE_S)
            if reaper.returncode is None:
                with suppress(ProcessLookupError):
                    reaper.kill()
                await asyncio.wait([done], timeout=EXIT_PATIENCE_S)
            done.cancel()
            await asyncio.wait(helpers)

    async def _instruct(self, reaper: asyncio.subprocess.Process, control: socket.socket) -> None:
        command, port = self.command, self.port if self.on_listener else None
        variables = {str(name): str(value) for name, value in command.variables.items()}
        control.setblocking(False)
        with suppress(OSError):
            watching = self.watching.order() if self.watching else None
            order = marshal.dumps(([*map(str, command.argv)], variables, self.cwd, port, watching))
            await asyncio.get_running_loop().sock_sendall(control, order)
            if self.on_listener:
                await _readable(control)
                for descriptor in socket.recv_fds(control, 1, 1)[1]:
                    os.set_inheritable(descriptor, False)
                    self.on_listener(socket.socket(fileno=descriptor))
        if reaper.stdin:
            reaper.stdin.write(command.stdin)
            reaper.stdin.close()


async def read_chunks(pipe: asyncio.StreamReader | None, on_chunk: Callable[[bytes], None]) -> None:
    while pipe and (chunk := await pipe.read(CHUNK_BYTES)):
        on_chunk(chunk)


async def _readable(connection: socket.socket) -> None:
    loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), connection.fileno()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
