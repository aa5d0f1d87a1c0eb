"""The installed hosts, graders and sandboxes, found by entry point."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

import pluggy

from ledgerd.errors import BadInput, KeyPath
from ledgerd.toml import nearest
from ledgerd_contracts import GraderClass, HostClass, Sandbox, hooks

ClassT = TypeVar("ClassT", bound=type[Any])


@dataclass
class Catalogue(Generic[ClassT]):
    kind: str
    problems: list[str]
    offers: defaultdict[str, list[tuple[str, ClassT]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, origin: str, classes: Iterable[ClassT]) -> None:
        for each in classes:
            self.offers[each.name].append((origin, each))

    def find(self, name: str, key: KeyPath = ()) -> ClassT:
        offers = self.offers.get(name)
        if not offers:
            message = f"no {self.kind} named `{name}` is installed. {nearest(name, self.offers)}"
            raise BadInput(" ".join([message, *self.problems]), key=key)
        # Letting the order of installation choose would change results silently.
        if len(offers) > 1:
            origins = " and ".join(sorted(origin for origin, _ in offers))
            raise BadInput(f"the {self.kind} `{name}` comes from both {origins}. Uninstall one.", key=key)
        return offers[0][1]


class Registry:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self.hosts: Catalogue[HostClass] = Catalogue("host", self.problems)
        self.graders: Catalogue[GraderClass] = Catalogue("grader", self.problems)
        self.sandboxes: Catalogue[type[Sandbox]] = Catalogue("sandbox", self.problems)
        for entry_point in entry_points(group=hooks.PLUGIN_GROUP):
            try:
                self._load(entry_point.value, entry_point.load())
            except Exception as error:
                self.problems.append(f"The plugin {entry_point.value} was skipped: {error!r}.")

    def _load(self, origin: str, plugin: object) -> None:
        # A manager for each plugin, so that a faulty one is skipped alone.
        manager = pluggy.PluginManager(hooks.PLUGIN_GROUP)
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        for hosts in manager.hook.ledgerd_hosts():
            self.hosts.add(origin, hosts)
        for graders in manager.hook.ledgerd_graders():
            self.graders.add(origin, graders)
        for sandboxes in manager.hook.ledgerd_sandboxes():
            self.sandboxes.add(origin, sandboxes)
