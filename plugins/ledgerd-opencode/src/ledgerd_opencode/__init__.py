"""Registers the host `opencode` with ledgerd."""

from ledgerd_contracts import HostClass, hookimpl
from ledgerd_opencode.host import Opencode

LEDGERD_API_VERSION = 1


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [Opencode]
