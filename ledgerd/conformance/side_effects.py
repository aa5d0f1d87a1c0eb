"""Notices, and stops, what a plugin does behind the daemon's back."""

import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

BLOCKING_S = 2
SAMPLE_S = 0.1
_SPAWNS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork")


def _modules(frame: FrameType | None) -> Iterator[str]:
    """Innermost first."""
    while frame:
        yield frame.f_globals.get("__name__", "")
        frame = frame.f_back


class SideEffects:
    def __init__(self) -> None:
        self.is_importing = True  # Every plugin, so deeds are told apart by the packages on the stack.
        self.package: str | None = None  # Of the host being checked.
        self.sandboxes: set[str] = set()  # Modules that act for the daemon, though they may share that package.
        self.allowed_port = 0
        self.attempts_running = 0
        self._deeds: list[tuple[set[str], bool, str]] = []
        self.blocked_the_loop = False
        sys.addaudithook(self._see)
        threading.Thread(target=self._sample, daemon=True).start()

    def first_deed(self, in_attempt: bool) -> str | None:
        own = ((when, deed) for packages, when, deed in self._deeds if not packages or self.package in packages)
        return next((deed for when, deed in own if when == in_attempt), None)

    def _is_plugins(self, frame: FrameType | None) -> bool:
        packages = (each.partition(".")[0] for each in _modules(frame) if each not in self.sandboxes)
        return next((each for each in packages if each in (self.package, "ledgerd")), None) == self.package

    def _see(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (self.is_importing or self.package):
            return
        if event in _SPAWNS and (self.is_importing or self._is_plugins(sys._getframe(1))):
            self._stop(f"it tried to start a program by itself ({event})")
        if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
            address = arguments[:2] if event == "socket.getaddrinfo" else arguments[1]
            if tuple(address[:2]) not in (("127.0.0.1", self.allowed_port), ("127.0.0.1", 0)):
                self._stop(f"it tried to reach {address!r}")

    def _stop(self, deed: str) -> None:
        importers = {each.partition(".")[0] for each in _modules(sys._getframe(1))} if self.is_importing else set()
        self._deeds.append((importers, self.attempts_running > 0, deed))
        raise PermissionError(f"The conformance kit stopped this: {deed}.")

    def _sample(self) -> None:
        samples = 0
        while True:
            time.sleep(SAMPLE_S)
            frame = sys._current_frames().get(threading.main_thread().ident or 0)
            is_importing = any(each.startswith("importlib") for each in _modules(frame))
            samples = samples + 1 if self.package and self._is_plugins(frame) and not is_importing else 0
            self.blocked_the_loop |= samples * SAMPLE_S >= BLOCKING_S
