"""One program under its keeper, from launch until its whole tree is gone."""

import asyncio
import json
import os
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledgerd.programs import OWN_PYTHON
from ledgerd.run.agents.capture import Stderr, Stdout
from ledgerd_contracts import Output, Program

KEEPER_SOURCE = Path(__file__).with_name("keeper.py").read_text()
LINGER_S = 5  # After its last line.
EXIT_PATIENCE_S = 10
CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Launch:
    program: Program
    variables: Mapping[str, str]
    cwd: str
    confine: Callable[[Sequence[str]], list[str]]
    inner_port: int | None = None
    on_listener: Callable[[socket.socket], None] = socket.socket.close


class Process:
    def __init__(self, launch: Launch, on_output: Callable[[], None]) -> None:
        self._launch, self._on_output = launch, on_output
        self._stdout, self._stderr = Stdout(self._look_at), Stderr()
        self._end = asyncio.Event()
        self.said_its_last = False

    @property
    def is_flooded(self) -> bool:
        return self._stdout.is_flooded or self._stderr.is_flooded

    def end(self) -> None:
        self._end.set()

    async def run(self) -> Output:
        control, theirs = socket.socketpair()
        with control:
            with theirs:
                argv = self._launch.confine([OWN_PYTHON.path, "-I", "-S", "-c", KEEPER_SOURCE, str(theirs.fileno())])
                # Spawned from the loop's thread: a sandbox dies with the thread that started it.
                pipes = asyncio.subprocess.PIPE
                keeper = await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=pipes,
                    stdout=pipes,
                    stderr=pipes,
                    env={},
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            exit_code = await self._supervise(keeper, control)
        (lines, cut_stdout), (stderr, cut_stderr) = self._stdout.finish(), self._stderr.finish()
        return Output(lines, stderr, exit_code, (*cut_stdout, *cut_stderr))

    async def _supervise(self, keeper: asyncio.subprocess.Process, control: socket.socket) -> int | None:
        readers = [self._read(keeper.stdout, self._stdout), self._read(keeper.stderr, self._stderr)]
        done: asyncio.Future[Any] = asyncio.gather(keeper.wait(), *readers)
        helpers = [asyncio.create_task(each) for each in (self._end.wait(), self._instruct(keeper, control))]
        try:
            await asyncio.wait([done, helpers[0]], return_when=asyncio.FIRST_COMPLETED)
            return keeper.returncode
        finally:
            for helper in helpers:
                helper.cancel()
            with suppress(OSError):
                control.shutdown(socket.SHUT_RDWR)
            await asyncio.wait([done], timeout=EXIT_PATIENCE_S)
            if keeper.returncode is None:
                with suppress(ProcessLookupError):
                    keeper.kill()
                await asyncio.wait([done], timeout=EXIT_PATIENCE_S)
            done.cancel()
            await asyncio.wait(helpers)

    async def _instruct(self, keeper: asyncio.subprocess.Process, control: socket.socket) -> None:
        launch, loop = self._launch, asyncio.get_running_loop()
        order = {
            "argv": [*launch.program.argv],
            "variables": launch.variables,
            "cwd": launch.cwd,
            "port": launch.inner_port,
        }
        control.setblocking(False)
        with suppress(OSError):
            await loop.sock_sendall(control, json.dumps(order).encode() + b"\n")
            if launch.inner_port:
                await _readable(control)
                for descriptor in socket.recv_fds(control, 1, 1)[1]:
                    os.set_inheritable(descriptor, False)
                    launch.on_listener(socket.socket(fileno=descriptor))
        if keeper.stdin:
            keeper.stdin.write(launch.program.stdin)
            keeper.stdin.close()

    async def _read(self, pipe: asyncio.StreamReader | None, capture: Stdout | Stderr) -> None:
        while pipe and (chunk := await pipe.read(CHUNK_BYTES)):
            if capture.is_flooded:
                self.end()
            else:
                capture.feed(chunk)
                self._on_output()

    def _look_at(self, line: bytes) -> None:
        is_last = self._launch.program.is_last_line
        if is_last and not self.said_its_last and is_last(line):
            self.said_its_last = True
            asyncio.get_running_loop().call_later(LINGER_S, self.end)


async def _readable(connection: socket.socket) -> None:
    loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), connection.fileno()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
