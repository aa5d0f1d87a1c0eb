"""Does once, in the fork server, the work with which every one of ledgerd's processes would begin.

Only what follows from the installed code is kept. A process with a PYTHONPATH finds its own plugins.
"""

import importlib.metadata
import ssl
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import msgspec
import typer
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.registry import installed
from ledgerd.server.routes import ROUTES
from ledgerd.text.toml import field_names


def warm_up():
    _remember_distributions()
    installed()
    _prepare_records()
    _parse_a_command()
    _start_openssl()
    router = web.UrlDispatcher()
    for route in ROUTES:  # Their patterns stay compiled.
        router.add_route(route.method, route.path, route.handler)


def forget_plugins():
    installed.cache_clear()


def _remember_distributions():
    """The tests' environment has some 150, and listing entry points reads a file of each."""
    packages, kind = Path(sysconfig.get_path("purelib")), importlib.metadata.PathDistribution
    for name in ("entry_points", "_normalized_name"):
        read = getattr(kind, name).fget
        known = {str(path): read(kind(path)) for path in packages.glob("*.dist-info")}

        def recalled(self, read=read, known=known):
            return known[str(self._path)] if str(self._path) in known else read(self)

        setattr(kind, name, property(recalled))


def _prepare_records():
    """msgspec works out each record's types when it first reads one."""
    own = (module for name, module in list(sys.modules.items()) if name.startswith(("ledgerd", "trialctl")))
    for record in {each for module in own for each in vars(module).values() if isinstance(each, msgspec.StructMeta)}:
        with suppress(TypeError, NameError):
            msgspec.json.Decoder(record)
            field_names(record)


def _start_openssl():
    """Both copies of it list their algorithms on first use."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    key.public_key().verify(key.sign(b""), b"")
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _parse_a_command():
    """Typer sets up its validation on first use."""

    def command(count: int, path: Path):
        pass

    (app := typer.Typer()).command()(command)
    typer.main.get_command(app).main(["1", "."], standalone_mode=False)
