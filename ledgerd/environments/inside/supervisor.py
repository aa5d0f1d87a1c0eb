"""A container's process 1. It does what the daemon's frames ask, and exits when they end, which ends the container.

It has one thread and starts nothing for itself, so it goes on working when the programs have used up their limits.
"""

from __future__ import annotations

import _ctypes
import _signal  # type: ignore[import-not-found]
import json
import os
import select
import time
from functools import partial

from ledgerd.environments.inside import processes, usage
from ledgerd.environments.inside.frames import CHUNK_BYTES, HEAD_BYTES, PIECE_BYTES, ROOT, frame, lengths
from ledgerd.environments.inside.transfers import Transfers
from ledgerd.environments.inside.tunnel import Tunnel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Handlers = dict[int, Callable[[], object]]

PR_SET_DUMPABLE = 4
ENTRYPOINT_PATIENCE_S = 30
# Given to an ENTRYPOINT as its command, which it starts once it has prepared the container.
_IDLE = ["/bin/sh", "-c", "while :; do sleep 86400; done"]


def send(message: list[object], data: bytes = b"") -> None:
    rest = memoryview(frame(message, data))
    while rest:
        rest = rest[os.write(1, rest) :]


class Running:
    """One command."""

    def __init__(self, stdin: bytes, start: Callable[[list[int]], int], spared: list[int]) -> None:
        (their_in, self._stdin), (out, their_out), (err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self._unwritten, self._outputs, self._spared = memoryview(stdin), {out: "stdout", err: "stderr"}, spared
        try:
            self.pid = start([their_in, their_out, their_err])
        finally:
            for each in (their_in, their_out, their_err):
                os.close(each)
        for each in (self._stdin, out, err):
            os.set_blocking(each, False)

    def register(self, readers: Handlers, writers: Handlers) -> None:
        readers |= {each: partial(self._read, each) for each in self._outputs}
        if self._stdin >= 0:
            writers[self._stdin] = self._write

    def finish(self) -> None:
        processes.end_all(self._spared)
        for each in list(self._outputs):
            while self._read(each):
                pass
        for each in (*self._outputs, *[self._stdin] * (self._stdin >= 0)):
            os.close(each)

    def _read(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return False
        if data:
            send([self._outputs[descriptor]], data)
        else:
            del self._outputs[descriptor]
            os.close(descriptor)
        return bool(data)

    def _write(self) -> None:
        try:
            self._unwritten = self._unwritten[os.write(self._stdin, self._unwritten[:CHUNK_BYTES]) :]
        except BlockingIOError:
            return
        except OSError:
            self._unwritten = memoryview(b"")
        if not self._unwritten:
            os.close(self._stdin)
            self._stdin = -1


class Supervisor:
    def __init__(self) -> None:
        self._received = bytearray()
        self._tunnel = Tunnel(send)
        self._running: Running | None = None
        self._watch: usage.Watch | None = None
        self._is_watched = self._has_services = False
        self._questions: dict[str, Callable[..., tuple[object, bytes]]] = {"begin": self._begin, "run": self._run}
        tunnel = self._tunnel
        self._notices: dict[str, Callable[..., None]] = {
            "data": tunnel.data,
            "confirm": tunnel.confirm,
            "close": tunnel.close,
            "end": lambda _: self._finish(None),
        }

    def serve(self) -> None:
        woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        next_look_s = 0.0
        while True:
            readers: Handlers = {}
            writers: Handlers = {}
            self._tunnel.register(readers, writers)
            if self._running:
                self._running.register(readers, writers)
            patience_s = usage.INTERVAL_S if self._running else None
            readable, writable, _ = select.select([0, woken, *readers], writers, [], patience_s)
            for handler in [*(writers[each] for each in writable), *filter(None, map(readers.get, readable))]:
                handler()
            # These may close descriptors, so they come after the handlers.
            if woken in readable:
                os.read(woken, CHUNK_BYTES)
                self._reap()
            if 0 in readable and not self._receive():
                return
            if self._running and self._is_watched and self._watch and time.monotonic() >= next_look_s:
                if passed := self._watch.passed():
                    self._finish(None, passed)
                next_look_s = time.monotonic() + usage.INTERVAL_S

    def _receive(self) -> bool:
        received = self._received
        received += (chunk := os.read(0, PIECE_BYTES))
        while len(received) >= HEAD_BYTES + sum(sizes := lengths(bytes(received[:HEAD_BYTES]))):
            middle, end = HEAD_BYTES + sizes[0], HEAD_BYTES + sum(sizes)
            (kind, *arguments), data = json.loads(received[HEAD_BYTES:middle]), bytes(received[middle:end])
            del received[:end]
            if kind in self._notices:
                self._notices[kind](data, *arguments)
                continue
            try:
                value, data = self._questions[kind](data, *arguments)
                send(["answer", value], data)
            except OSError as error:
                send(["error", error.errno or 0, f"{error.strerror or error}"])
        return bool(chunk)

    def _begin(self, _: bytes, order: dict[str, Any]) -> tuple[object, bytes]:
        self._tunnel.listen(order["port"])
        self._user = user = processes.User(order["user"])
        folders = _folders(order["workdir"], order["variables"].get("HOME") or user.home, user, order["as_published"])
        self._workspace, home = folders["workspace"], folders["home"]
        transfers = Transfers(folders, (user.id, user.group))
        self._questions |= {name: getattr(transfers, name) for name in vars(Transfers) if not name.startswith("_")}
        self._limits, self._turn = order["limits"], order["turn"]
        self._held = usage.held_by_kernel(self._limits)
        if order["entrypoint"]:
            self._start_services(order["entrypoint"], {"HOME": home} | order["variables"])
        shell = next(filter(os.path.exists, ("/bin/bash", f"{ROOT}/bin/bash", "/bin/sh")))
        variables = {"USER": user.name, "SHELL": shell}
        return {"folders": folders, "held": self._held, "variables": variables, "port": self._tunnel.port}, b""

    def _start_services(self, entrypoint: list[str], variables: dict[str, str]) -> None:
        """Waits until it has handed over to its command, unless it never does."""
        self._has_services = True
        said = os.open(f"{ROOT}/entrypoint.log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
        streams = [os.open(os.devnull, os.O_RDONLY), said, said]
        pid = self._spawn([*entrypoint, *_IDLE], variables, self._user, streams)
        deadline = time.monotonic() + ENTRYPOINT_PATIENCE_S
        while time.monotonic() < deadline and not any(map(_is_idle, usage.process_ids())):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended and status:
                end = os.pread(said, 2000, max(0, os.fstat(said).st_size - 2000)).decode(errors="replace")
                raise OSError(0, f"its ENTRYPOINT exited with {os.waitstatus_to_exitcode(status)}: {end.strip()}")
            if ended:
                return
            time.sleep(0.02)

    def _spawn(
        self, argv: list[str], variables: dict[str, str], user: processes.User | None, streams: list[int]
    ) -> int:
        def prepare() -> None:
            usage.restrain(self._limits, self._held, self._turn)

        return processes.spawn(argv, variables, self._workspace, user, streams, prepare)

    def _run(
        self, stdin: bytes, argv: list[str], variables: dict[str, str], is_watched: bool, as_root: bool
    ) -> tuple[object, bytes]:
        if is_watched and self._watch is None:
            self._watch = usage.Watch(self._limits, self._held, ["/"], usage.file_time_ns(), 0)
        self._is_watched, user = is_watched, None if as_root else self._user
        spared = usage.process_ids() if self._has_services else []
        self._running = Running(stdin, lambda streams: self._spawn(argv, variables, user, streams), spared)
        return None, b""

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._running and ended[0] == self._running.pid:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._finish(code if code >= 0 else 128 - code)
        except ChildProcessError:
            return

    def _finish(self, code: int | None, passed: str | None = None) -> None:
        running, self._running = self._running, None
        if running:
            running.finish()
            if self._is_watched and self._watch:
                passed = passed or self._watch.passed(is_last=True)
            send(["exit", code, passed])


def _folders(workdir: str, home: str, user: processes.User, as_published: bool) -> dict[str, str]:
    def own(path: str) -> str:
        if not os.path.isdir(path):
            os.makedirs(path)
            os.chown(path, user.id, user.group)
        return os.path.realpath(path)

    if not os.path.isdir("/tmp"):
        os.mkdir("/tmp")
        os.chmod("/tmp", 0o1777)
    workspace = own(workdir)
    folders = {"workspace": workspace, "origin.git": os.path.join(os.path.dirname(workspace), "origin.git")}
    for name, path in (("home", home), ("tmp", "/tmp")):
        # A CLI's own files there would pass for the project's settings, and for the agent's work.
        is_inside = f"{os.path.realpath(path)}/".startswith(f"{workspace}/") and not as_published
        folders[name] = own(f"{ROOT}/{name}" if is_inside or path == "/" or not os.path.isdir(path) else path)
    return folders


def _is_idle(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return file.read().split(b"\0")[:-1] == [each.encode() for each in _IDLE]
    except OSError:
        return False


def main() -> None:
    if os.getpid() != 1:  # It would end every process that it can see.
        raise SystemExit("The engine gave the container no process namespace of its own.")
    # Programs with the same user could otherwise write into our frames, through /proc.
    prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")  # type: ignore[arg-type]
    _ctypes.call_function(prctl, (PR_SET_DUMPABLE, 0, 0, 0, 0))
    Supervisor().serve()
    os._exit(0)
