"""One runner's file of events."""

import os
from json import dumps
from os import write  # Bound now, since tests replace such functions.


class Recording:
    """While it is open, other runners in this process or below it are the tests' own, and are not recorded."""

    def __init__(self, runner: str) -> None:
        folder = os.environ["LEDGERD_REPORTING"]
        self.runs_all = os.environ.get("LEDGERD_MODE") == "complete"
        self._path = f"{folder}/results/{runner}.{os.getpid()}.jsonl"
        self._descriptor = -1
        hooks = {"PATH": folder + "/bin", "PYTHONPATH": folder + "/python"}
        names = ("LEDGERD_REPORTING", "LEDGERD_MODE", "LEDGERD_SHIM", "NODE_OPTIONS", *hooks)
        self._variables = {name: os.environ.pop(name) for name in names if name in os.environ}
        left = {
            name: ":".join(each for each in self._variables.get(name, "").split(":") if each != hook)
            for name, hook in hooks.items()
        }
        preload = f'--require "{folder}/preload.cjs"'
        left["NODE_OPTIONS"] = self._variables.get("NODE_OPTIONS", "").replace(preload, "").strip()
        os.environ.update({name: value for name, value in left.items() if value})

    def announce(self) -> None:
        if self._descriptor < 0:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def add(self, status: str, *names: str) -> None:
        self.announce()
        # Unbuffered, so that a crash loses nothing.
        write(self._descriptor, dumps([status, *names]).encode() + b"\n")

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
        os.environ.update(self._variables)


_open: "list[Recording]" = []


def begin(runner: str) -> "Recording | None":
    """None inside another runner."""
    if _open or not os.environ.get("LEDGERD_REPORTING"):
        return None
    _open.append(Recording(runner))
    return _open[0]


def end() -> None:
    _open.pop().close()
