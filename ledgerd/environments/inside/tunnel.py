"""The gateway's port in a container. Its connections travel as frames, so the container needs no network at all."""

from __future__ import annotations

import _socket

from ledgerd.environments.inside.frames import CHUNK_BYTES, WINDOW_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Handlers = dict[int, Callable[[], object]]

MAX_CONNECTIONS = 400  # Further ones wait.


class _Connection:
    def __init__(self, number: int, descriptor: int, send: Callable[..., None]) -> None:
        self.number, self.socket, self._send = number, _socket.socket(fileno=descriptor), send
        self.socket.setblocking(False)
        self.socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.unwritten = bytearray()
        self.unconfirmed = 0
        self.is_read = self.is_written = self.has_all = False

    def read(self) -> None:
        try:
            data = self.socket.recv(CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.unconfirmed += len(data)
        self.is_read = not data
        self._send(["data", self.number], data)  # None is the end.

    def write(self) -> None:
        try:
            if not self.unwritten:
                self.is_written = True
                self.socket.shutdown(_socket.SHUT_WR)
                return
            count = self.socket.send(self.unwritten)
        except BlockingIOError:
            return
        except OSError:
            self.is_read = self.is_written = True
            return
        del self.unwritten[:count]
        self._send(["confirm", self.number, count])


class Tunnel:
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        self._listener = _socket.socket()
        self._connections: dict[int, _Connection] = {}
        self._count = self.port = 0

    def listen(self, port: int) -> None:
        self._listener.bind(("127.0.0.1", port))
        self._listener.listen(1024)
        self._listener.setblocking(False)
        self.port = self._listener.getsockname()[1]

    def register(self, readers: Handlers, writers: Handlers) -> None:
        for each in list(self._connections.values()):
            if each.is_read and each.is_written:
                self._connections.pop(each.number).socket.close()
                self._send(["close", each.number])
                continue
            if not each.is_read and each.unconfirmed < WINDOW_BYTES:
                readers[each.socket.fileno()] = each.read
            if not each.is_written and (each.unwritten or each.has_all):
                writers[each.socket.fileno()] = each.write
        if self.port and len(self._connections) < MAX_CONNECTIONS:
            readers[self._listener.fileno()] = self._accept

    def data(self, data: bytes, number: int) -> None:
        if connection := self._connections.get(number):
            connection.unwritten += data
            connection.has_all = not data

    def confirm(self, _: bytes, number: int, count: int) -> None:
        if connection := self._connections.get(number):
            connection.unconfirmed -= count

    def close(self, _: bytes, number: int) -> None:
        """The daemon reads no more. What it has sent is still delivered."""
        if connection := self._connections.get(number):
            connection.is_read = connection.has_all = True

    def _accept(self) -> None:
        try:
            descriptor, _ = self._listener._accept()  # type: ignore[attr-defined]
        except OSError:
            return
        self._count += 1
        self._connections[self._count] = _Connection(self._count, descriptor, self._send)
        self._send(["open", self._count])
