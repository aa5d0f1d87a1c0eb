"""The daemon's end of the frames: questions to a container's supervisor, a command's output, and the tunnel."""

import asyncio
import json
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ledgerd.environments.containers.engine import EngineError
from ledgerd.environments.inside.frames import CHUNK_BYTES, HEAD_BYTES, WINDOW_BYTES, frame, lengths
from ledgerd.environments.output_capture import Stderr
from ledgerd.environments.process import read_chunks
from ledgerd_contracts.environments import Command

MAX_FRAME_BYTES = 64 * 2**20
ANSWER_TIMEOUT_S = 900
LAST_WORDS_S = 5


class Channel:
    def __init__(self, process: asyncio.subprocess.Process, serve: Callable[[socket.socket], None] | None) -> None:
        if not (process.stdin and process.stdout):
            raise ValueError("the process needs pipes")
        self._input, self._output, self._serve = process.stdin, process.stdout, serve
        self._turn = asyncio.Lock()
        self._answer: asyncio.Future[tuple[Any, bytes]] | None = None
        self._exit: asyncio.Future[list[Any]] | None = None
        self._command: Command | None = None
        self._connections: dict[int, _Connection] = {}
        self._stderr = Stderr()
        self._lost: OSError | None = None
        self._reading_stderr = asyncio.create_task(read_chunks(process.stderr, self._stderr.feed))
        self._reading = asyncio.create_task(self._read())

    def tell(self, message: list[object], data: bytes = b"") -> None:
        if not (self._lost or self._input.is_closing()):
            self._input.write(frame(message, data))

    async def ask(self, *message: object, data: bytes = b"") -> tuple[Any, bytes]:
        """Raises OSError."""
        # An answer names no question, so one that nobody waits for must still be taken before the next is asked.
        asking = asyncio.create_task(self._ask(list(message), data))
        asking.add_done_callback(lambda _: asking.cancelled() or asking.exception())
        return await asyncio.shield(asking)

    async def _ask(self, message: list[object], data: bytes) -> tuple[Any, bytes]:
        async with self._turn:
            if self._lost:
                raise self._lost
            self._answer = asyncio.get_running_loop().create_future()
            self.tell(message, data)
            if not (await asyncio.wait([self._answer], timeout=ANSWER_TIMEOUT_S))[0]:
                self._lose(OSError(f"the container gave no answer for {ANSWER_TIMEOUT_S} s"))
            return self._answer.result()

    async def run(self, command: Command, as_root: bool, patience_s: float) -> tuple[int | None, str | None]:
        """Gives the exit code, and the limit that it passed. Raises OSError."""
        self._command, self._exit = command, (exited := asyncio.get_running_loop().create_future())
        exited.add_done_callback(lambda _: exited.exception())
        ended = asyncio.create_task(command.ended.wait())
        try:
            argv, variables = [*map(str, command.argv)], {**command.variables}
            await self.ask("run", argv, variables, command.is_limited, as_root, data=command.stdin)
            await asyncio.wait([exited, ended], return_when=asyncio.FIRST_COMPLETED)
        except OSError as error:
            self._lose(error)
        finally:
            ended.cancel()
            if not exited.done():
                self.tell(["end"])
                if not (await asyncio.wait([exited], timeout=patience_s))[0]:
                    self._lose(OSError("the container did not end its programs"))
        code, passed = exited.result()
        return code, passed

    def close(self) -> None:
        """The supervisor then exits."""
        self._lose(OSError("the container has been stopped"))

    async def _read(self) -> None:
        try:
            while True:
                text, size = lengths(head := await self._output.readexactly(HEAD_BYTES))
                if text + size > MAX_FRAME_BYTES:
                    raise ValueError(head + await self._output.read(500))
                kind, *values = json.loads(await self._output.readexactly(text))
                self._take(kind, values, await self._output.readexactly(size))
        except EOFError:
            await asyncio.wait([self._reading_stderr], timeout=LAST_WORDS_S)
            self._lose(EngineError("the container has ended", self._stderr.finish()[0]))
        except Exception as error:
            self._lose(OSError(f"the container's answer is not understood: {error!r:.600}"))
            while await self._output.read(CHUNK_BYTES):  # Or the engine could not finish.
                pass

    def _take(self, kind: str, values: list[Any], data: bytes) -> None:
        if self._lost:
            return
        if kind == "answer" and self._answer:
            self._answer.set_result((values[0], data))
        elif kind == "error" and self._answer:
            self._answer.set_exception(OSError(*values))
        elif kind == "exit" and self._exit:
            self._exit.set_result(values)
        elif kind in ("stdout", "stderr") and self._command:
            (self._command.on_stdout if kind == "stdout" else self._command.on_stderr)(data)
        elif kind == "open" and self._serve:
            ours, theirs = socket.socketpair()
            self._serve(theirs)
            self._connections[values[0]] = _Connection(self, values[0], ours, self._connections.pop)
        elif kind == "open":
            self.tell(["close", values[0]])
        elif connection := self._connections.get(values[0]):
            connection.take(kind, values[1:], data)

    def _lose(self, error: OSError) -> None:
        self._lost = self._lost or error
        self._input.close()
        for waiting in (self._answer, self._exit):
            if waiting and not waiting.done():
                waiting.set_exception(self._lost)
        for connection in self._connections.values():
            connection.task.cancel()


class _Connection:
    """One that a program has made to the gateway's port. A slow reader on either side holds up only this one."""

    def __init__(self, channel: Channel, number: int, end: socket.socket, forget: Callable[[int], object]) -> None:
        self._channel, self._number, self._socket = channel, number, end
        self._arrived: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unconfirmed, self._has_room = 0, asyncio.Event()
        end.setblocking(False)
        self.task = asyncio.create_task(self._carry())
        self.task.add_done_callback(lambda _: end.close())
        self.task.add_done_callback(lambda _: forget(number))

    def take(self, kind: str, values: list[Any], data: bytes) -> None:
        if kind == "confirm":
            self._unconfirmed -= values[0]
            self._has_room.set()
        else:
            self._arrived.put_nowait(data if kind == "data" else None)

    async def _carry(self) -> None:
        loop, answering = asyncio.get_running_loop(), asyncio.create_task(self._carry_answers())
        try:
            with suppress(OSError):
                while (data := await self._arrived.get()) is not None:
                    if data:
                        await loop.sock_sendall(self._socket, data)
                        self._channel.tell(["confirm", self._number, len(data)])
                    else:
                        self._socket.shutdown(socket.SHUT_WR)
                return
            await answering  # A server may answer, and close, before it has read the whole request.
            self._channel.tell(["close", self._number])
        finally:
            answering.cancel()
            await asyncio.wait([answering])

    async def _carry_answers(self) -> None:
        with suppress(OSError):
            while data := await asyncio.get_running_loop().sock_recv(self._socket, CHUNK_BYTES):
                self._channel.tell(["data", self._number], data)
                self._unconfirmed += len(data)
                while self._unconfirmed >= WINDOW_BYTES:
                    self._has_room.clear()
                    await self._has_room.wait()
        self._channel.tell(["data", self._number])
