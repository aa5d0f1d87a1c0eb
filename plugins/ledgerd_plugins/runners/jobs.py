"""Jobs that run a command with the hooks of `injected` in place."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ledgerd_contracts import Job

_START = 'exec /bin/sh "$HOME/.ledgerd/start.sh" "$@"'
# Every Python that the command starts reads this, Python 2 included.
_SITECUSTOMIZE = b"import sys\nif sys.version_info >= (3, 6):\n    __import__('ledgerd_reporting').install()\n"


def job_for(command: str | Sequence[str], junit: str | None = None) -> Job:
    """Runs every test that it can, whatever fails first. With `junit`, those reports alone are read."""
    if junit:
        glob = junit.removeprefix("./")
        return _job("plain", command, tuple(dict.fromkeys([glob, glob.replace("**/", "")])))
    return _job("complete", command, ("*.xml",))


def watching(command: str | Sequence[str]) -> Job:
    """Leaves the command's output and exit code as they are. For Go and Vitest, it learns only that they started."""
    return _job("watch", command, ())


def _job(mode: str, command: str | Sequence[str], reports: tuple[str, ...]) -> Job:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    return Job(["/bin/sh", "-c", _START, "sh", mode, *argv], files=dict(_files()), reports=reports)


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("injected")
    scripts = {each.name: each for each in folder.iterdir() if each.suffix in (".sh", ".cjs", ".mjs")}
    modules = {f"python/{each.relative_to(folder)}": each for each in folder.glob("ledgerd_reporting/*.py")}
    files = {name: path.read_bytes() for name, path in sorted((scripts | modules).items())}
    return {**files, "python/sitecustomize.py": _SITECUSTOMIZE}
