"""The daemon itself."""

import asyncio
import os

from ledgerd import __version__
from ledgerd.errors import Refusal
from ledgerd.server import doctor, metrics
from ledgerd.server.plugins import plugins_of
from ledgerd.server.routing import ANYONE, READERS, Call, Routes
from ledgerd.server.visits import Visit
from ledgerd_contracts import views
from ledgerd_contracts.codes import Role

route = Routes()


@route("GET", "/health", ANYONE)
async def health(call: Call) -> views.Health:
    """Whether it is up, and what a signed request must carry."""
    parts = call.parts
    return views.Health(
        version=__version__,
        pid=os.getpid() if call.at_socket else 0,
        ledger=call.state.origin,
        on_demand=parts.lifetime.on_demand,
        busy=parts.runs.busy,
        stopping=parts.runs.stopping,
        surroundings=parts.lifetime.surroundings if call.at_socket else {},
        signing_tag=parts.gate.tag,
        signing_time_s=parts.gate.time_s,
    )


@route("POST", "/stop", [])
async def stop(call: Call, if_idle: bool = False) -> views.Health:
    """Stop once the attempts in flight have finished. Only at the socket."""
    if if_idle and call.parts.runs.busy:
        raise Refusal("The daemon is running a study.", code="busy")
    call.parts.lifetime.ask_to_stop()
    return await health(call)


@route("GET", "/doctor", [Role.ADMIN, Role.APPROVER, Role.SUBMITTER])
async def examine(call: Call) -> list[views.Finding]:
    """What is installed and configured."""
    return await asyncio.to_thread(doctor.examine, call.parts.services)


@route("GET", "/plugins", READERS)
async def list_plugins(call: Call) -> views.Plugins:
    """The hosts, graders and sandboxes that it has loaded, and the plugins that it skipped."""
    return plugins_of(call.parts.services.registry)


@route("GET", "/metrics", READERS, media_type=metrics.MEDIA_TYPE)
async def read_metrics(call: Call) -> bytes:
    """In Prometheus's text format."""
    return metrics.exposition(call.parts)


@route("POST", "/links", READERS)
async def link(call: Call) -> views.Link:
    """A one-time link to the pages."""
    return await call.parts.visits.link(Visit(call.holder), call.parts.address)
