"""The pluggy hooks. A plugin is a module named by an entry point in the group `ledgerd`."""

from collections.abc import Sequence

import pluggy

from ledgerd_contracts.activity import ActivityReader
from ledgerd_contracts.dialects import Dialect
from ledgerd_contracts.environments import Environment
from ledgerd_contracts.graders import GraderClass
from ledgerd_contracts.hosts import HostClass
from ledgerd_contracts.sandboxes import Sandbox
from ledgerd_contracts.streams import StreamReader

PLUGIN_GROUP = "ledgerd"
API_VERSION = 1  # A plugin states the one that it was written for as LEDGERD_API_VERSION.

hookspec = pluggy.HookspecMarker(PLUGIN_GROUP)
hookimpl = pluggy.HookimplMarker(PLUGIN_GROUP)


@hookspec
def ledgerd_hosts() -> Sequence[HostClass]:
    """Return the plugin's host classes."""
    raise NotImplementedError


@hookspec
def ledgerd_graders() -> Sequence[GraderClass]:
    """Return the plugin's grader classes."""
    raise NotImplementedError


@hookspec
def ledgerd_sandboxes() -> Sequence[type[Sandbox]]:
    """Return the plugin's sandbox classes."""
    raise NotImplementedError


@hookspec
def ledgerd_environments() -> Sequence[type[Environment]]:
    """Return the plugin's environment classes."""
    raise NotImplementedError


@hookspec
def ledgerd_dialects() -> Sequence[type[Dialect]]:
    """Return the plugin's classes for provider APIs."""
    raise NotImplementedError


@hookspec
def ledgerd_stream_readers() -> Sequence[type[StreamReader]]:
    """Return the plugin's classes for what agent CLIs print."""
    raise NotImplementedError


@hookspec
def ledgerd_activity_readers() -> Sequence[type[ActivityReader]]:
    """Return the plugin's classes for what its hosts' tool calls did."""
    raise NotImplementedError
