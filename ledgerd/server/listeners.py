"""Where the daemon listens: its socket, TLS for a team, and loopback for the pages."""

import socket
import ssl
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from ssl import SSLContext

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ledgerd.config import Server, host_and_port, load_config
from ledgerd.errors import BadInput
from ledgerd.files import replacing
from ledgerd.home import Home
from ledgerd.server.api import Api
from ledgerd.server.app import App
from ledgerd.server.pages.site import Site
from ledgerd.server.views import metrics
from ledgerd_contracts.views import Address

BACKLOG = 1024
KEEPALIVE_S = 75

GENERATED_YEARS = 30  # It is trusted by its pin, so an expiry would only lock everyone out.


async def listen(stack: AsyncExitStack, app: App, address: str | None) -> str | None:
    """Gives the address with the port that it got."""
    home, settings = app.services.home, app.services.config.server
    site = Site(app)
    app.sessions.loopback = await _runner(stack, site.add_to(web.Application()))
    if address:
        context, fingerprint = server_context(home, settings)
        runner = await _runner(stack, site.add_to(Api(app, at_socket=False).add_to(web.Application())))
        host = await _bind(runner, address, context)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        url = settings.public_url or f"https://{name}:{runner.addresses[0][1]}"
        address = f"{address.rpartition(':')[0]}:{runner.addresses[0][1]}"
        app.cluster.is_reachable_by_workers = True
        app.address = Address(url.rstrip("/"), fingerprint, generated=not settings.certificate_file)
    if settings.metrics_listen:
        await _bind(await _runner(stack, _metrics_only(app)), settings.metrics_listen, None)
    if not address:
        await app.sessions.listen_again()
    home.socket.unlink(missing_ok=True)
    runner = await _runner(stack, Api(app, at_socket=True).add_to(web.Application()))
    await web.UnixSite(runner, home.socket_address, backlog=BACKLOG).start()
    return address


def _metrics_only(app: App) -> web.Application:
    """Prometheus cannot sign its requests."""

    async def scrape(request: web.Request) -> web.Response:
        return web.Response(body=metrics.exposition(app), content_type=metrics.MEDIA_TYPE)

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


def server_context(home: Home, server: Server) -> tuple[ssl.SSLContext, str]:
    """With the certificate's SHA-256."""
    file = Path(server.certificate_file or home.certificate)
    if not server.certificate_file and not file.exists():
        _generate(file)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(file, server.key_file, password="")
        certificate = x509.load_pem_x509_certificate(file.read_bytes())
    except (OSError, ValueError) as error:
        message = f"cannot use this certificate ({error}). It and its key must be PEM files, with no passphrase."
        raise BadInput(message, file=str(file)) from None
    return context, certificate.fingerprint(hashes.SHA256()).hex()


def check_settings(home: Home) -> None:
    """Before a restart, since a mistake in ledgerd.toml or the certificate must not take the daemon down."""
    if (server := load_config(home).server).certificate_file:
        server_context(home, server)


def _generate(file: Path) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)  # Browsers take no Ed25519 certificate.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ledgerd")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=365))
        .not_valid_after(now + timedelta(days=365 * GENERATED_YEARS))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("ledgerd")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    with replacing(file) as draft:
        draft.write_bytes(
            certificate.public_bytes(pem)
            + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
