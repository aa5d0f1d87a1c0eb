"""Finds the operator's programs, pins their versions, and works out what each needs to see in a sandbox."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ledgerd.config import Config, Toolchain

# On a Mac with an Arm processor, Homebrew has a folder of its own in place of /usr/local.
SYSTEM_PATH = (*["/opt/homebrew/bin"] * (sys.platform == "darwin"), "/usr/local/bin", "/usr/bin", "/bin")
DESCRIBE_TIMEOUT_S = 60
MAX_HOPS = 16


class ProgramProblem(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class InstalledProgram:
    path: str
    version_arguments: tuple[str, ...] | None
    search_path: tuple[str, ...]

    def describe(self, *arguments: str) -> str:
        return _printed(self.path, arguments, self.search_path, self._identity())

    def version(self) -> str:
        """Asked again whenever the file has changed, so that an update in mid-run is noticed."""
        if self.version_arguments is None:
            return f"sha256:{_digest(self.path, self._identity())}"
        printed = self.describe(*self.version_arguments).strip().partition("\n")[0]
        if not printed or not printed.isprintable():
            raise ProgramProblem("program_broken", f"{self.path} does not print its version. Reinstall it.")
        return printed[:100]

    def needs(self) -> Iterator[Path]:
        """Its own files, and those of its interpreter."""
        for program in self.with_interpreters():
            for hop in _hops(program):
                yield _installation(hop)

    def with_interpreters(self) -> list[Path]:
        chain = [Path(self.path)]
        while len(chain) < MAX_HOPS and (interpreter := _interpreter(chain[-1], self.search_path)):
            chain.append(interpreter)
        return chain

    def _identity(self) -> tuple[int, ...]:
        try:
            status = Path(self.path).stat()
        except OSError as error:
            raise ProgramProblem("program_missing", f"{self.path} is gone: {error.strerror}.") from None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def operators_path() -> list[str]:
    return [each for each in os.environ.get("PATH", "").split(os.pathsep) if Path(each).is_absolute()]


def find_program(
    name: str, version_arguments: tuple[str, ...] | None, config: Config, environment: Toolchain
) -> InstalledProgram:
    """A study can choose only among what the operator has put on a path. Raises ProgramProblem."""
    # A version manager's shims (pyenv, asdf, mise) need the user's home, which no attempt has.
    own_path = [each for each in operators_path() if Path(each).name != "shims"]
    search_path = tuple(dict.fromkeys([*environment.path, *own_path, *SYSTEM_PATH]))
    allowed = name in config.programs or "/" not in name or str(Path(name).parent) in search_path
    path = allowed and "\0" not in name and shutil.which(config.programs.get(name, name), path=":".join(search_path))
    if not path:
        where = "" if allowed else " in a folder that the operator allows"
        advice = (
            "Put it, and not a shim of it, on the daemon's PATH, or under [programs] or [environments] in ledgerd.toml."
        )
        raise ProgramProblem("program_missing", f"the program `{name}` was not found{where}. {advice}")
    return InstalledProgram(path, version_arguments, search_path)


@lru_cache(maxsize=256)
def _printed(path: str, arguments: tuple[str, ...], search_path: Sequence[str], identity: object) -> str:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DO_NOT_TRACK": "1"}
        quiet["GEMINI_CLI_NO_RELAUNCH"] = "true"  # Or it starts twice, even to print its version.
        try:
            result = subprocess.run(
                [path, *arguments],
                env={"PATH": ":".join(search_path), "HOME": home, **quiet},
                cwd=home,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=DESCRIBE_TIMEOUT_S,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-300:]
            raise ProgramProblem("program_broken", f"{error} {said}".strip()) from None
    return result.stdout.decode(errors="replace")


@lru_cache(maxsize=256)
def _digest(path: str, identity: object) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _interpreter(program: Path, search_path: Sequence[str]) -> Path | None:
    with program.open("rb") as file:
        first_line = file.readline(256)
    words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") and b"\0" not in first_line else []
    names = [word for word in words if not word.startswith("-") and Path(word).name != "env"]
    found = shutil.which(names[0], path=":".join(search_path)) if names else None
    return Path(found) if found else None


def _hops(path: Path) -> Iterator[Path]:
    for _ in range(MAX_HOPS):
        yield path
        if not path.is_symlink():
            break
        path = Path(os.path.normpath(path.parent / path.readlink()))
    yield path.resolve()


def _installation(file: Path) -> Path:
    """Only folders that are known to hold nothing but a program: ~/.local also has a bin, and much else."""
    packages = [parent for parent in file.parents if parent.name == "node_modules"]
    if packages:
        return packages[-1]
    prefix = file.parent.parent
    is_python = (prefix / "pyvenv.cfg").exists() or any(prefix.glob("lib/python3*/os.py"))
    return prefix if is_python and file.name.startswith("python") and prefix not in too_wide() else file


def too_wide() -> tuple[Path, ...]:
    return Path("/"), Path("/usr"), Path.home(), Path.home() / ".local"


# The reaper of every program's process tree runs on the daemon's own Python.
OWN_PYTHON = InstalledProgram(os.path.realpath(sys.executable), None, SYSTEM_PATH)
