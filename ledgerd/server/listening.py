"""The daemon's doors: its socket, TLS for a team, and loopback for the pages."""

import socket
from contextlib import AsyncExitStack
from ssl import SSLContext

from aiohttp import web

from ledgerd.addresses import host_and_port
from ledgerd.errors import BadInput
from ledgerd.server import metrics
from ledgerd.server.api import Api
from ledgerd.server.pages.site import Site
from ledgerd.server.parts import Parts
from ledgerd.server.tls import server_context
from ledgerd_contracts.views import Address

BACKLOG = 1024
KEEPALIVE_S = 75


async def listen(stack: AsyncExitStack, parts: Parts, address: str | None) -> str | None:
    """Gives the address with the port that it got."""
    home, settings = parts.services.home, parts.services.config.server
    parts.visits.loopback = await _runner(stack, Site(parts).add_to(web.Application()))
    if address:
        context, fingerprint = server_context(home, settings)
        runner = await _runner(stack, Site(parts).add_to(Api(parts, at_socket=False).add_to(web.Application())))
        host = await _bind(runner, address, context)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = settings.public_url or f"https://{name}:{runner.addresses[0][1]}"
        address = f"{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
        parts.cluster.is_reachable_by_workers = True
        parts.address = Address(url.rstrip("/"), fingerprint, generated=not settings.certificate_file)
    if settings.metrics_listen:
        await _bind(await _runner(stack, _metrics_only(parts)), settings.metrics_listen, None)
    home.socket.unlink(missing_ok=True)
    runner = await _runner(stack, Api(parts, at_socket=True).add_to(web.Application()))
    await web.UnixSite(runner, home.socket_address, backlog=BACKLOG).start()
    return address


def _metrics_only(parts: Parts) -> web.Application:
    """Prometheus cannot sign its requests."""

    async def scrape(request: web.Request) -> web.Response:
        return web.Response(body=metrics.exposition(parts), content_type=metrics.MEDIA_TYPE)

    application = web.Application()
    application.router.add_get("/metrics", scrape)
    return application


async def _runner(stack: AsyncExitStack, application: web.Application) -> web.AppRunner:
    # A compressed body could unpack to far more than its stated size.
    runner = web.AppRunner(
        application, access_log=None, shutdown_timeout=2, auto_decompress=False, keepalive_timeout=KEEPALIVE_S
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    return runner


async def _bind(runner: web.AppRunner, address: str, context: SSLContext | None) -> str:
    host, port = host_and_port(address)
    try:
        await web.TCPSite(runner, host, port, ssl_context=context, backlog=BACKLOG).start()
    except (OSError, UnicodeError) as error:
        raise BadInput(f"Cannot listen on {address}: {error}") from None
    return host
