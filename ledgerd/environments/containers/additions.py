"""Gets what ledgerd adds to an image, for that image's platform: its own tools, and the agent's program."""

import asyncio
import hashlib
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import IO

from ledgerd.environments import inside
from ledgerd.environments.containers.engine import Engine, EngineError, platform_of
from ledgerd.environments.containers.instance import naming, remove
from ledgerd.environments.inside.frames import ROOT
from ledgerd.environments.package_settings import package_variables
from ledgerd.environments.programs import OWN_PYTHON, SYSTEM_PATH
from ledgerd_contracts.environments import AgentProgram

_INSIDE = Path(inside.__file__).parent
_INTERPRETER = re.compile(r"(ba|da|z)?sh|env|python[\d.]*|node|perl|ruby")
_VERSION = re.compile(r"\d+\.\d+\.\d+(-[\w.-]+)?")
_INSTALL = 'npm install --no-fund --no-audit --prefix /tmp/agent -- "$0" >&2 && exec python3 -'
# Adds the libraries that the image lacks beside its own. One with no GNU C library gets them all, with the loader.
LINK_LIBRARIES = f"""
cd {ROOT}/agent/libraries 2> /dev/null || exit 0
for own in /lib/*-linux-gnu /lib64 /usr/lib /lib ''; do [ -e "$own/libc.so.6" ] && break; done
for each in * */* */*/* */*/*/* */*/*/*/* */*/*/*/*/* */*/*/*/*/*/*; do
    [ -f "$each" ] || continue
    place=${{own:+$own/${{each##*/}}}}; place=${{place:-/$each}}
    [ -e "$place" ] || [ -e "/usr$place" ] || {{ mkdir -p "${{place%/*}}"; ln -s "$PWD/$each" "$place"; }}
done"""


@cache
def _sources() -> dict[str, str]:
    own = {f"ledgerd/environments/inside/{each.name}": each.read_text() for each in sorted(_INSIDE.glob("*.py"))}
    return {"ledgerd/__init__.py": "", "ledgerd/environments/__init__.py": "", **own}


def tools_version() -> str:
    return hashlib.sha256(json.dumps(_sources()).encode()).hexdigest()


def fits(program: str | Path, image_platform: str) -> bool:
    """Whether this machine's own file could run in such an image."""
    with Path(program).open("rb") as file:
        is_for_linux = sys.platform == "linux" and file.read(4) == b"\x7fELF"
    return is_for_linux and platform_of(platform.machine()) == image_platform


def is_the_images_own(program: AgentProgram) -> bool:
    """A study that runs `sh` or `python3` means the image's."""
    path = program.files[0]
    return bool(_INTERPRETER.fullmatch(path.name)) or (program.version is None and str(path.parent) in SYSTEM_PATH[1:])


def npm_release(program: AgentProgram) -> str | None:
    version = _VERSION.search(program.version or "")
    return f"{program.npm_package}@{version[0]}" if program.npm_package and version else None


class Additions:
    """Each is a tar stream in a file. They raise OSError."""

    def __init__(self, engine: Engine, owner: str, tools_image: Callable[[str], Awaitable[str]]) -> None:
        self._engine, self._owner, self._tools_image = engine, owner, tools_image

    @asynccontextmanager
    async def tools(self, image_platform: str) -> AsyncIterator[IO[bytes]]:
        is_here = fits(OWN_PYTHON.path, image_platform) and shutil.which("git") and shutil.which("ldd")
        with tempfile.TemporaryFile() as archive:
            order = {"sources": _sources()}
            await (_pack_here(order, archive) if is_here else self._pack_in_image(order, archive, image_platform))
            archive.seek(0)
            yield archive

    @asynccontextmanager
    async def own_files(self, order: Mapping[str, object]) -> AsyncIterator[IO[bytes]]:
        with tempfile.TemporaryFile() as archive:
            await _pack_here(order, archive)
            archive.seek(0)
            yield archive

    @asynccontextmanager
    async def from_npm(self, release: str, name: str, image_platform: str) -> AsyncIterator[IO[bytes]]:
        order = {"program": f"/tmp/agent/node_modules/.bin/{name}", "name": name, "node": "node"}
        with tempfile.TemporaryFile() as archive:
            await self._pack_in_image(order, archive, image_platform, release)
            archive.seek(0)
            yield archive

    async def _pack_in_image(
        self, order: Mapping[str, object], archive: IO[bytes], image_platform: str, release: str | None = None
    ) -> None:
        image, (name, flags) = await self._tools_image(image_platform), naming(self._owner)
        flags += ["--interactive", "--rm", "--log-driver=none", "--entrypoint=sh"]
        # A setting that names one of this machine's files would mean nothing there.
        settings = (each for each, value in package_variables().items() if not value.startswith("/"))
        flags += [*await self._engine.network_flags(), *(f"--env={each}" for each in settings)] if release else []
        script = [_INSTALL, release] if release else ["exec python3 -"]
        with tempfile.TemporaryFile() as text:
            text.write(_bundler(order))
            text.seek(0)
            try:
                await self._engine.call("run", *flags, image, "-c", *script, stdin=text, stdout=archive)
            except BaseException:
                await remove(self._engine, [name])
                raise


def _bundler(order: Mapping[str, object]) -> bytes:
    return f"ORDER = {json.dumps({'root': ROOT, **order})!r}\n{(_INSIDE / 'bundles.py').read_text()}".encode()


async def _pack_here(order: Mapping[str, object], archive: IO[bytes]) -> None:
    done = await asyncio.to_thread(
        subprocess.run, [OWN_PYTHON.path, "-I", "-"], input=_bundler(order), stdout=archive, stderr=subprocess.PIPE
    )
    if done.returncode:
        raise EngineError("the files for the image could not be gathered", done.stderr.decode(errors="replace"))
