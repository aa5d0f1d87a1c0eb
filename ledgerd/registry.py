"""The installed plugins, found by entry point. A faulty plugin is named and skipped whole."""

import inspect
import re
import sysconfig
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import Distribution, EntryPoint, entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import pluggy

from ledgerd.errors import BadInput, KeyPath
from ledgerd.text.toml import nearest
from ledgerd_contracts import Grader, GraderClass, Host, HostClass, Mode, Options, Sandbox, hooks
from ledgerd_contracts.activity import ActivityReader
from ledgerd_contracts.dialects import Dialect
from ledgerd_contracts.environments import Environment
from ledgerd_contracts.streams import StreamReader

OWN_DISTRIBUTION = "ledgerd"
_KINDS: dict[str, tuple[str, type[Any]]] = {
    "host": ("ledgerd_hosts", Host),
    "grader": ("ledgerd_graders", Grader),
    "sandbox": ("ledgerd_sandboxes", Sandbox),
    "environment": ("ledgerd_environments", Environment),
    "dialect": ("ledgerd_dialects", Dialect),
    "stream-reader": ("ledgerd_stream_readers", StreamReader),
    "activity-reader": ("ledgerd_activity_readers", ActivityReader),
}


ClassT = TypeVar("ClassT", bound=type[Any])
Offers = dict[tuple[str, str], type[Any]]  # By kind and name.

_NOT_A_PLUGINS = (str(Path(__file__).parent) + "/", "<")


@dataclass(frozen=True)
class Origin:
    module: str
    distribution: str
    release: str

    @classmethod
    def of(cls, entry_point: EntryPoint) -> "Origin":
        return cls(entry_point.value, *_name_and_release(entry_point.dist))

    def __str__(self) -> str:
        return f"{self.module} ({self.distribution} {self.release})"


@cache  # Each look parses the package's whole description.
def _name_and_release(distribution: Distribution | None) -> tuple[str, str]:
    return (distribution.name, distribution.version) if distribution else ("", "")


@dataclass
class Catalogue(Generic[ClassT]):
    kind: str
    problems: list[str]
    classes: dict[str, ClassT] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)

    def find(self, name: str, key: KeyPath = (), version: str | None = None) -> ClassT:
        """The newest, unless the plugin has kept the `version` asked for."""
        if name not in self.classes:
            message = f"no {self.kind} named `{name}` is installed. {nearest(name, self.classes)}"
            raise BadInput(" ".join([message, *self.problems]), key=key)
        kept: list[ClassT] = [each for each in getattr(self.classes[name], "earlier", ()) if each.version == version]
        return kept[0] if kept else self.classes[name]


class Registry:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.catalogues: dict[str, Catalogue[Any]] = {kind: Catalogue(kind, self.problems) for kind in _KINDS}
        self.hosts: Catalogue[HostClass] = self.catalogues["host"]
        self.graders: Catalogue[GraderClass] = self.catalogues["grader"]
        self.sandboxes: Catalogue[type[Sandbox]] = self.catalogues["sandbox"]
        self.environments: Catalogue[type[Environment]] = self.catalogues["environment"]
        self.dialects: Catalogue[type[Dialect]] = self.catalogues["dialect"]
        self.stream_readers: Catalogue[type[StreamReader]] = self.catalogues["stream-reader"]
        self.activity_readers: Catalogue[type[ActivityReader]] = self.catalogues["activity-reader"]
        loaded: dict[Origin, Offers] = {}
        for entry_point in entry_points(group=hooks.PLUGIN_GROUP):
            try:
                loaded[Origin.of(entry_point)] = _offers_of(entry_point.load())
            except (Exception, SystemExit) as error:
                self._skip(Origin.of(entry_point), str(error) if isinstance(error, _Unfit) else described(error))
        self._admit(loaded)

    def dialects_of(self, provider_api: str | None = None, model: str | None = None) -> list[Dialect]:
        """Built-ins come first, as listed, so that no plugin changes which is a provider's usual one."""
        origins = self.dialects.origins
        names = sorted(origins, key=lambda name: "" if origins[name].distribution == OWN_DISTRIBUTION else name)
        found = [each() for each in map(self.dialects.find, names) if provider_api in (None, each.provider_api)]
        return sorted(found, key=lambda each: not each.serves(model)) if model else found

    def _admit(self, loaded: dict[Origin, Offers]) -> None:
        """A built-in keeps its name. Between others, the order of installation must not choose."""
        takers: defaultdict[tuple[str, str], list[Origin]] = defaultdict(list)
        for origin, offers in loaded.items():
            for offer in offers:
                takers[offer].append(origin)
        for origin, offers in loaded.items():
            rivals = [(offer, other) for offer in offers for other in takers[offer] if other != origin]
            if rivals and origin.distribution != OWN_DISTRIBUTION:
                (kind, name), other = rivals[0]
                self._skip(origin, f"the name of its {kind} `{name}` is also taken by {other}. Rename or uninstall one")
                continue
            for (kind, name), offered in offers.items():
                self.catalogues[kind].classes[name], self.catalogues[kind].origins[name] = offered, origin

    def _skip(self, origin: Origin, cause: str) -> None:
        self.problems.append(f"The plugin {origin} was skipped: {cause}{'.' * (cause[-1:] not in '.?')}")


installed = cache(Registry)


class _Unfit(Exception):
    pass


def _offers_of(plugin: object) -> Offers:
    needed = getattr(plugin, "LEDGERD_API_VERSION", 1)
    if needed != hooks.API_VERSION:
        raise _Unfit(f"it needs version {needed!r} of the plugin API, and this ledgerd has {hooks.API_VERSION}")
    manager, known = pluggy.PluginManager(hooks.PLUGIN_GROUP), [hook for hook, _ in _KINDS.values()]
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    for name in (each.name for each in manager.get_hookcallers(plugin) or () if each.name not in known):
        raise _Unfit(f"there is no hook `{name}`. {nearest(name, known).removesuffix('.')}")
    offers: Offers = {}
    for kind, (hook, base) in _KINDS.items():
        lists = getattr(manager.hook, hook)()
        if any(isinstance(given, type) for given in lists):
            raise _Unfit(f"`{hook}` must return a list of classes")
        for offered in (each for given in lists for each in given):
            _require_fit(offered, base)
            if offers.setdefault((kind, offered.name), offered) is not offered:
                raise _Unfit(f"it offers two of the {kind} `{offered.name}`")
    if not offers:
        raise _Unfit(f"it offers nothing. It needs @hookimpl on one of: {', '.join(known)}")
    return offers


def _require_fit(offered: Any, base: type[Any]) -> None:
    if base not in getattr(offered, "__mro__", ()):
        raise _Unfit(f"{offered!r} is no subclass of {base.__name__}")
    if offered.__abstractmethods__:
        raise _Unfit(f"{offered.__name__} lacks {', '.join(sorted(offered.__abstractmethods__))}")
    for attribute in ("name", "version") if base in (Host, Grader) else ("name",):
        value = getattr(offered, attribute, None)
        if not (isinstance(value, str) and re.fullmatch(r"[\w.+-]{1,64}", value)):
            raise _Unfit(f"{offered.__name__} needs a `{attribute}`: text of up to 64 letters, digits and . _ + -")
    for attribute in ("provider_api", "path", "reader") if base is Dialect else ():
        if not hasattr(offered, attribute):
            raise _Unfit(f"{offered.__name__} needs a `{attribute}`")
    if base is Host and not isinstance(getattr(offered, "mode", None), Mode):
        raise _Unfit(f"{offered.__name__} needs a `mode`, which is one of Mode")
    if base is Host and not inspect.iscoroutinefunction(offered.run):
        raise _Unfit(f"the `run` of {offered.__name__} must be `async def`")
    if base is Grader and (offered.grade, offered.examine) == (Grader.grade, Grader.examine):
        raise _Unfit(f"{offered.__name__} has neither `grade` nor `examine`")
    if base in (Host, Grader):
        if not issubclass(offered.options_type, Options):
            raise _Unfit(f"the `options_type` of {offered.__name__} is no subclass of Options")
        msgspec.inspect.type_info(offered.options_type)


def described(error: BaseException) -> str:
    """The place is the deepest in the first other file that the daemon called into."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_a_plugins(each.filename)]
    own = [each for each in frames if each.filename == frames[0].filename]
    place = f" ({'/'.join(Path(own[-1].filename).parts[-2:])}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}".encode(errors="backslashreplace").decode()


def _is_a_plugins(file: str) -> bool:
    is_pythons = file.startswith(sysconfig.get_path("stdlib")) and "-packages/" not in file
    return not (
        is_pythons or file.startswith(_NOT_A_PLUGINS) or Path(file).parent.name in ("pluggy", "ledgerd_contracts")
    )
