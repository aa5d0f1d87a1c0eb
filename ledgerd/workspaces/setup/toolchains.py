"""Finds the operator's compilers and package managers, so that a project builds with no entry in ledgerd.toml."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ledgerd.config import Toolchain
from ledgerd.environments.programs import OWN_PYTHON, SYSTEM_PATH, InstalledProgram, operators_path, too_wide

_TOOLS = (
    *("node", "npm", "yarn", "pnpm", "bun", "deno", "go", "cargo", "uv", "poetry", "pdm", "hatch"),
    *("java", "mvn", "gradle", "ruby", "php", "just", "cmake"),
)
# A folder with one of these is an installation and nothing else, so all of it may be shown.
_MARKS = ("include/node", "pkg/tool", "release", "lib/ruby", "boot", "conda-meta", "Cellar")
_BEHIND_A_SHIM = {"node": ("-p", "process.execPath"), "go": ("env", "GOROOT")}
_SETTINGS = ("java-*", "maven", "ssl/openssl.cnf", "protocols", "services", "mime.types", "timezone")  # In /etc.
_PYTHON_MODULE = re.compile(r"(?:src/|lib/)?(?:(\w+)/__init__\.py|(\w+\.py))")
ASK_TIMEOUT_S = 30


def installed_tools() -> dict[str, Path]:
    path = ":".join([*operators_path(), *SYSTEM_PATH])
    found = {name: _real_tool(name, Path(each)) for name in _TOOLS if (each := shutil.which(name, path=path))}
    return {name: tool for name, tool in found.items() if tool}


def _real_tool(name: str, found: Path) -> Path | None:
    """A version manager's shim needs the user's home, which no sandbox has."""
    if found.parent.name != "shims" and ".volta" not in found.parts:
        return found
    with suppress(KeyError, OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            [found, *_BEHIND_A_SHIM[name]], text=True, timeout=ASK_TIMEOUT_S, cwd=Path.home()
        )
        return Path(said.strip(), "bin/go") if name == "go" else Path(said.strip())
    return None


def toolchain_of(tools: dict[str, Path]) -> Toolchain:
    path = [str(tool.parent) for tool in tools.values() if str(tool.parent) not in SYSTEM_PATH]
    mounts = [each for pattern in _SETTINGS for each in Path("/etc").glob(pattern)]
    for tool in tools.values():
        mounts += InstalledProgram(str(tool), None, (*path, *SYSTEM_PATH)).needs()
        mounts += (each for each in (tool.parent.parent, tool.resolve().parent.parent) if _is_installation(each))
    rustup, variables = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup"), {}
    if "cargo" in tools and rustup.is_dir():
        mounts += [rustup, tools["cargo"].parent]
        variables["RUSTUP_HOME"] = str(rustup)
    return Toolchain(sorted(set(map(str, mounts))), [*dict.fromkeys(path)], variables)


def _is_installation(folder: Path) -> bool:
    return folder not in (*too_wide(), Path("/usr/local")) and any((folder / mark).exists() for mark in _MARKS)


def not_for_attempts(toolchain: Toolchain, paths: Collection[str]) -> Iterator[Path]:
    """Installations' index settings, and their copies of the project's Python code, which may be later than a case."""
    modules = (_PYTHON_MODULE.fullmatch(path) for path in paths if path.endswith(".py"))
    names = sorted({each[1] or each[2] for each in modules if each})
    for prefix in {Path(OWN_PYTHON.path).parent.parent, *map(Path, ["/usr", "/usr/local", *toolchain.mounts])}:
        copies = (folder / name for folder in prefix.glob("lib*/python3*/*-packages") for name in names)
        yield from (each for each in (*copies, prefix / "etc/npmrc", prefix / ".condarc") if os.path.exists(each))  # noqa: PTH110 (Path raises where it may not look)
