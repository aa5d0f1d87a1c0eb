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
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from ledgerd.environments import inside
from ledgerd.environments.containers.engine import Engine, EngineError, platform_of
from ledgerd.environments.containers.instance import naming, remove
from ledgerd.environments.inside.frames import ROOT
from ledgerd.environments.package_settings import PackageSettings, package_settings
from ledgerd.environments.programs import OWN_PYTHON, SYSTEM_PATH
from ledgerd_contracts.environments import AgentProgram

Archive = AbstractAsyncContextManager[IO[bytes]]  # A tar stream, which is gathered only once this is entered.

_INSIDE = Path(inside.__file__).parent
_INTERPRETER = re.compile(r"(ba|da|z)?sh|env|python[\d.]*|node|perl|ruby")
_VERSION = re.compile(r"\d+\.\d+\.\d+(-[\w.-]+)?")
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
    """Its archives raise OSError."""

    def __init__(self, engine: Engine, owner: str, tools_image: Callable[[str], Awaitable[str]]) -> None:
        self._engine, self._owner, self._tools_image = engine, owner, tools_image

    def tools(self, image_platform: str) -> Archive:
        is_here = fits(OWN_PYTHON.path, image_platform) and shutil.which("git") and shutil.which("ldd")
        return self._packed({"sources": _sources()}, None if is_here else image_platform)

    def own_files(self, order: Mapping[str, object]) -> Archive:
        return self._packed(order, None)

    def from_npm(self, release: str, name: str, image_platform: str) -> Archive:
        return self._packed({"install": release, "name": name, **_npm_settings()}, image_platform)

    @asynccontextmanager
    async def _packed(self, order: Mapping[str, object], in_image_for: str | None) -> AsyncIterator[IO[bytes]]:
        with tempfile.TemporaryFile() as archive:
            await (self._pack_in_image(order, archive, in_image_for) if in_image_for else _pack_here(order, archive))
            archive.seek(0)
            yield archive

    async def _pack_in_image(self, order: Mapping[str, object], archive: IO[bytes], image_platform: str) -> None:
        image, (name, flags) = await self._tools_image(image_platform), naming(self._owner)
        flags += ["--interactive", "--rm", "--log-driver=none", "--user=0:0", "--entrypoint=python3"]
        flags += await self._engine.network_flags() if "install" in order else ["--network=none"]
        with tempfile.TemporaryFile() as text:
            text.write(_bundler(order))
            text.seek(0)
            try:
                await self._engine.call("run", *flags, image, "-", stdin=text, stdout=archive)
            except BaseException as error:
                await remove(self._engine, [name])
                if isinstance(error, EngineError):
                    raise EngineError(error.problem, _settings().without_secrets(error.output)) from None
                raise


def _settings() -> PackageSettings:
    return package_settings((), lambda _: False)


def _npm_settings() -> dict[str, object]:
    """The user's registry, proxy and certificates. A path of this machine would mean nothing in the image."""
    settings, certificates = _settings(), ""
    with suppress(KeyError, OSError):
        certificates = Path(settings.variables["NODE_EXTRA_CA_CERTS"]).read_text()
    return {
        "variables": {name: value for name, value in settings.variables.items() if not value.startswith("/")},
        "npmrc": settings.home_files.get(".npmrc", b"").decode(errors="replace"),
        "certificates": certificates,
    }


def _bundler(order: Mapping[str, object]) -> bytes:
    return f"ORDER = {json.dumps({'root': ROOT, **order})!r}\n{(_INSIDE / 'bundles.py').read_text()}".encode()


async def _pack_here(order: Mapping[str, object], archive: IO[bytes]) -> None:
    done = await asyncio.to_thread(
        subprocess.run, [OWN_PYTHON.path, "-I", "-"], input=_bundler(order), stdout=archive, stderr=subprocess.PIPE
    )
    if done.returncode:
        raise EngineError("the files for the image could not be gathered", done.stderr.decode(errors="replace"))
