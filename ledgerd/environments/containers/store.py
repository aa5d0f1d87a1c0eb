"""The images that ledgerd has made in an engine, each with a record of how its programs start."""

import secrets
import time
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from ledgerd.environments.containers.engine import Engine, EngineError, platform_of
from ledgerd.environments.locks import locked
from ledgerd.files import appearing
from ledgerd.repositories.cache import UNUSED_DAYS

USUAL_WORKDIR = "/workspace"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Stored(msgspec.Struct, frozen=True):
    """An image that is saved from a container takes that one's settings, so the original's are kept here."""

    id: str
    platform: str
    variables: dict[str, str]
    user: str
    workdir: str
    entrypoint: list[str]
    has_volumes: bool
    bases: tuple[str, ...] = ()  # Of one that was built: the ids of those that it was built on.

    @classmethod
    def of(cls, inspected: dict[str, Any]) -> "Stored":
        config = inspected.get("Config") or {}
        return cls(
            "sha256:" + inspected["Id"].removeprefix("sha256:"),
            platform_of(inspected["Architecture"]),
            {"PATH": _USUAL_PATH} | dict(each.partition("=")[::2] for each in config.get("Env") or ()),
            config.get("User") or "",
            config.get("WorkingDir") or "/",
            config.get("Entrypoint") or [],
            bool(config.get("Volumes")),
        )


class Store:
    def __init__(self, engine: Engine, folder: Path) -> None:
        self._engine, self.folder = engine, folder
        self._seen: dict[str, Stored] = {}

    @cached_property
    def owner(self) -> str:
        """Random, since several machines may share an engine."""
        if not (self.folder / "owner").exists():
            with appearing(self.folder / "owner") as draft:
                (draft / "name").write_text(f"ledgerd-{secrets.token_hex(6)}")
        return (self.folder / "owner" / "name").read_text()

    def tag(self, name: str) -> str:
        return f"{self.owner}:{name}"

    def making(self, name: str) -> AbstractAsyncContextManager[None]:
        return locked(self.folder / "locks" / name)

    def find(self, name: str) -> Stored | None:
        """None also if the user has pruned it."""
        with suppress(OSError, ValueError):
            if name not in self._seen:
                stored = msgspec.json.decode((self.folder / "images" / name).read_bytes(), type=Stored)
                if self._engine.inspect(stored.id):
                    self._seen[name] = stored
                    self.expect(name)
        return self._seen.get(name)

    def expect(self, name: str) -> str:
        """Gives its tag, which `remove_unused` now leaves alone."""
        (self.folder / "images").mkdir(parents=True, exist_ok=True)
        (self.folder / "images" / name).touch()
        return self.tag(name)

    def add(self, name: str, like: Stored | None = None, bases: tuple[str, ...] = ()) -> Stored:
        """The image that has its tag. Raises OSError."""
        if (inspected := self._engine.inspect(self.tag(name))) is None:
            raise EngineError(f"`{self._engine.name}` does not have the image that it has just made", "")
        stored = msgspec.structs.replace(Stored.of(inspected), bases=bases)
        self._seen[name] = stored = msgspec.structs.replace(like, id=stored.id) if like else stored
        (self.folder / "images" / name).write_bytes(msgspec.json.encode(stored))
        return stored

    def remove(self, name: str) -> None:
        with suppress(EngineError):
            self._engine.ask("rmi", self.tag(name))
        self._seen.pop(name, None)
        for kind in ("images", "locks"):
            (self.folder / kind / name).unlink(missing_ok=True)

    def remove_unused(self) -> None:
        for record in self.folder.glob("images/*"):
            if time.time() - record.stat().st_mtime > UNUSED_DAYS * 86_400:
                self.remove(record.name)
