"""Starts programs in a container as the image's user, and ends them. Only its process 1 may call this."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os

from ledgerd.environments.inside.usage import process_ids

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Sequence

LAUNCH_FAILED = 127


def _rows(path: str) -> list[list[str]]:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return [row for line in file if len(row := line.rstrip("\n").split(":")) >= 4]
    except FileNotFoundError:
        return []


class User:
    """Read from the files themselves, since our C library cannot load the image's name services."""

    def __init__(self, written: str) -> None:
        name, _, group = (written or "0").partition(":")
        row = next((each for each in _rows("/etc/passwd") if name in (each[0], each[2]) and len(each) > 5), None)
        groups = _rows("/etc/group")
        numbers = {each[0]: each[2] for each in groups}
        if not (row or name.isdigit()) or not numbers.get(group, group or "0").isdigit():
            raise OSError(0, f"the image has no user `{written}`")
        self.name, self.id = (row[0], int(row[2])) if row else (name, int(name))
        self.group = int(numbers.get(group, group) or (row[3] if row else 0))
        self.groups = [int(each[2]) for each in groups if self.name in each[3].split(",")]
        self.home = row[5] if row else ""


def spawn(
    argv: Sequence[str],
    variables: dict[str, str],
    folder: str,
    user: User | None,
    streams: Sequence[int],
    prepare: Callable[[], None],
) -> int:
    if pid := os.fork():
        return pid
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.setsid()
        for each in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(each, _signal.SIG_DFL)
        prepare()
        if user and (user.id, user.group) != (0, 0):
            for number in range(3):
                if streams[number] > 2:
                    os.fchown(number, user.id, user.group)  # Or it could not open /dev/stdout.
            os.setgroups(user.groups)
            os.setgid(user.group)
            os.setuid(user.id)
        os.chdir(folder)
        os.execvpe(argv[0], list(argv), variables)
    except BaseException as error:
        said = f"{error.strerror}: {argv[0]!r}" if isinstance(error, FileNotFoundError) else error
        os.write(2, f"The program could not be started: {said}\n".encode(errors="replace"))
    finally:
        os._exit(LAUNCH_FAILED)


def _signal_to(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return


def _parent(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return int(status.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return 0


def end_all(spared: Collection[int]) -> None:
    """But those, with their descendants. One signal reaches all at once, so that none can fork in between."""
    if not spared:
        _signal_to(-1, _signal.SIGKILL)
        while True:
            try:
                os.wait()
            except ChildProcessError:
                return
    _signal_to(-1, _signal.SIGSTOP)
    parents = {pid: _parent(pid) for pid in process_ids()}
    for pid in parents:
        above = pid
        while above in parents and above not in spared:
            above = parents[above]
        if above not in spared:
            _signal_to(pid, _signal.SIGKILL)
    _signal_to(-1, _signal.SIGCONT)
