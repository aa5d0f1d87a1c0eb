"""An attempt's way to the hosts on its allowlist: an HTTP proxy, which shares the gateway's port."""

import asyncio
import os
import re
import ssl
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import h11

from ledgerd.allowlist import Host, is_loopback, parse_host
from ledgerd.config import Toolchain
from ledgerd.environments.outbound import Outbound, Refused, Streams, UpstreamProxy
from ledgerd_contracts.network import Contact, ContactOutcome

CHUNK_BYTES = 2**16
MAX_HEAD_BYTES = 2**16
MAX_CONNECTIONS = 256  # Each takes two of the daemon's descriptors.
MAX_CONTACTS = 200
OTHER_HOSTS = "(other hosts)"
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_TLS_HANDSHAKE = b"\x16"
_FOR_THE_PROXY = re.compile(rb"(CONNECT) (\S+) |\S+ [a-zA-Z]+://([^/?\s]+)")
_OF_ONE_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"}
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "PIP_CERT"),
)


def certificate_settings() -> Toolchain:
    """The daemon's own, without which nothing works behind a proxy that inspects TLS."""
    paths = {name: Path(os.environ[name]) for name in _CERTIFICATES if name in os.environ}
    usable = {
        name: str(path.resolve())
        for name, path in paths.items()
        if path.is_absolute() and path.exists() and not Path.home().is_relative_to(path.resolve())
    }
    return Toolchain(mounts=sorted(set(usable.values())), variables=usable)


class Proxy:
    def __init__(self, outbound: Outbound, gateway: Callable[[], asyncio.Protocol]) -> None:
        self._outbound, self.gateway = outbound, gateway
        self.port = 0  # As the instance's programs see it.
        self._contacts: Counter[tuple[str, ContactOutcome, str]] = Counter()
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._clients: set[asyncio.Task[None]] = set()

    @property
    def contacts(self) -> tuple[Contact, ...]:
        return tuple(Contact(host, outcome, count, why) for (host, outcome, why), count in self._contacts.items())

    def variables(self) -> dict[str, str]:
        # The sandbox's loopback is its own, so a listed name for the daemon's has to come here.
        listed = {each.name for each in self._outbound.allowlist.hosts}
        direct = ",".join(each for each in ("localhost", "127.0.0.1", "::1") if each not in listed)
        return {
            **dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self.port}"),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], direct),
            "NODE_USE_ENV_PROXY": "1",
        }

    def protocol(self) -> asyncio.Protocol:
        return _Switch(self)

    def client_protocol(self) -> asyncio.Protocol:
        def begin(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._clients.add(task := asyncio.create_task(self._serve((reader, writer))))
            task.add_done_callback(self._clients.discard)

        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), begin)

    async def close(self) -> None:
        for task in self._clients:
            task.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    async def _serve(self, client: Streams) -> None:
        http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        with closing(client[1]), suppress(OSError, h11.ProtocolError):
            async with self._slots:
                request = await _next_event(http, client[0])
                if isinstance(request, h11.Request):
                    await self._answer(request, http, client)

    async def _answer(self, request: h11.Request, http: h11.Connection, client: Streams) -> None:
        try:
            host = _destination(request)
        except ValueError as error:
            _say(client, HTTPStatus.BAD_REQUEST, f"the proxy cannot serve this: {error}")
            return
        is_tunnel = request.method == b"CONNECT"
        try:
            server, upstream = await self._outbound.connect(host, is_tunnel)
        except Refused as refusal:
            self._note(host, "refused", str(refusal))
            _say(client, HTTPStatus.FORBIDDEN, f"{host.as_listed} is refused: {refusal}")
            return
        except OSError as error:
            self._note(host, "failed", str(error))
            _say(client, HTTPStatus.BAD_GATEWAY, f"{host.as_listed} was not reached: {error}")
            return
        with closing(server[1]):
            if is_tunnel:
                self._note(host, "reached")
                client[1].write(_ESTABLISHED)
                await _duplex(self._send_checked(host, http.trailing_data[0], client, server), _copy(server, client))
            else:
                ours = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES)
                server[1].write(ours.send(_forwarded(request, host, upstream)))
                await _duplex(_send_body(http, client, ours, server), self._send_back(host, ours, server, http, client))

    async def _send_checked(self, host: Host, early: bytes, client: Streams, server: Streams) -> None:
        """Many sites share the addresses of one delivery network, where the name in the handshake picks the site."""
        start, name = await _server_name(early, client[0])
        if name and name != host.name and (refusal := self._outbound.allowlist.refusal(Host(name, host.port))):
            self._note(Host(name, host.port), "refused", refusal)
            raise ConnectionAbortedError
        server[1].write(start)
        await _copy(client, server)
        server[1].write_eof() if server[1].can_write_eof() else server[1].close()

    async def _send_back(
        self, host: Host, ours: h11.Connection, server: Streams, http: h11.Connection, client: Streams
    ) -> None:
        while not isinstance(event := await _next_event(ours, server[0]), h11.ConnectionClosed):
            if isinstance(event, h11.Response):
                if event.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                    self._note(host, "failed", "the daemon's own proxy answered HTTP 407")
                else:
                    self._note(host, "reached")
                event = h11.Response(status_code=event.status_code, reason=event.reason, headers=_end_to_end(event))
            elif isinstance(event, h11.InformationalResponse):
                event = h11.InformationalResponse(status_code=event.status_code, headers=[])
            elif isinstance(event, h11.EndOfMessage):
                client[1].write(http.send(h11.EndOfMessage()))
                return
            client[1].write(http.send(event) or b"")
            await client[1].drain()

    def _note(self, host: Host, outcome: ContactOutcome, detail: str = "") -> None:
        key = (host.as_listed, outcome, detail)
        has_room = key in self._contacts or len(self._contacts) < MAX_CONTACTS
        self._contacts[key if has_room else (OTHER_HOSTS, outcome, "")] += 1


class _Switch(asyncio.Protocol):
    """Reads a connection's first line, and hands it to the proxy or to the gateway."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy, self._start = proxy, b""

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._start += data
        if b"\r\n\r\n" not in self._start and len(self._start) < MAX_HEAD_BYTES:
            return
        match = _FOR_THE_PROXY.match(self._start)
        is_for_gateway = match is None or self._is_own(match[2] or match[3])
        if is_for_gateway and match and match[1]:
            # A program that sends everything to its proxy must still reach the gateway.
            self._transport.write(_ESTABLISHED)
            self._start = self._start.partition(b"\r\n\r\n")[2]
        protocol = self._proxy.gateway() if is_for_gateway else self._proxy.client_protocol()
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        if self._start:
            protocol.data_received(self._start)

    def _is_own(self, authority: bytes) -> bool:
        with suppress(ValueError):
            host = parse_host(authority.decode())
            is_local = host.address is not None and is_loopback(host.address)
            return is_local and host.port == self._proxy.port
        return False


def _destination(request: h11.Request) -> Host:
    """Raises ValueError."""
    target, is_tunnel = request.target.decode(), request.method == b"CONNECT"
    if not is_tunnel and urlsplit(target).scheme != "http":
        raise ValueError("ask for anything but http:// with CONNECT")
    host = parse_host(target if is_tunnel else urlsplit(target).netloc.rpartition("@")[2])
    if "*" in host.name:
        raise ValueError("a pattern is no host")
    return Host(host.name, host.port or (443 if is_tunnel else 80))


def _forwarded(request: h11.Request, host: Host, upstream: UpstreamProxy | None) -> h11.Request:
    url, authority = urlsplit(request.target.decode()), str(Host(host.name) if host.port == 80 else host)
    path = (url.path or "/") + f"?{url.query}" * bool(url.query)
    # Its own Host header could name another site at the same address.
    headers = [(b"Host", authority.encode()), *(each for each in _end_to_end(request) if each[0].lower() != b"host")]
    if upstream:
        return h11.Request(
            method=request.method, target=f"http://{authority}{path}", headers=headers + upstream.headers
        )
    return h11.Request(method=request.method, target=path, headers=headers)


def _end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """One request to a connection, so that each is checked by itself."""
    kept = [each for each in message.headers.raw_items() if each[0].lower() not in _OF_ONE_HOP]
    return [*kept, (b"Connection", b"close")]


def _say(client: Streams, status: HTTPStatus, message: str) -> None:
    """In the status line too, which is all that most programs show of a tunnel that failed."""
    text = f"ledgerd: {message}".encode("ascii", "replace")
    head = b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
    client[1].write(head % (status, re.sub(rb"[^ -~]", b"?", text), len(text) + 1) + text + b"\n")


async def _next_event(http: h11.Connection, reader: asyncio.StreamReader) -> Any:
    while (event := http.next_event()) is h11.NEED_DATA:
        http.receive_data(await reader.read(CHUNK_BYTES))
    return event


async def _send_body(http: h11.Connection, client: Streams, ours: h11.Connection, server: Streams) -> None:
    while isinstance(event := await _next_event(http, client[0]), h11.Data):
        server[1].write(ours.send(event))
        await server[1].drain()
    server[1].write(ours.send(h11.EndOfMessage()))
    while await client[0].read(CHUNK_BYTES):
        pass
    raise ConnectionAbortedError  # The client has gone, and an event stream would never end.


async def _copy(source: Streams, target: Streams) -> None:
    while data := await source[0].read(CHUNK_BYTES):
        target[1].write(data)
        await target[1].drain()


async def _duplex(sending: Coroutine[Any, Any, None], receiving: Coroutine[Any, Any, None]) -> None:
    """Until the answer ends, or either direction breaks."""
    tasks = sent, received = asyncio.create_task(sending), asyncio.create_task(receiving)
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if sent.done() and not sent.exception():
            await asyncio.wait([received])
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _server_name(early: bytes, reader: asyncio.StreamReader) -> tuple[bytes, str | None]:
    """The first bytes of a tunnel, and the site that they ask for if they begin a TLS handshake."""
    start = early or await reader.read(CHUNK_BYTES)
    if not start.startswith(_TLS_HANDSHAKE):
        return start, None
    names: list[str | None] = []
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _, name, __: names.append(name)
    handshake, data = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True), start
    while data and len(start) < MAX_HEAD_BYTES:
        incoming.write(data)
        try:
            handshake.do_handshake()
        except ssl.SSLWantReadError:
            if not names:
                start += (data := await reader.read(CHUNK_BYTES))
                continue
        except ssl.SSLError:  # With no certificate, it never gets further than the name.
            pass
        break
    if not names:
        raise ConnectionAbortedError
    return start, names[0] and names[0].lower().removesuffix(".")[:253]
