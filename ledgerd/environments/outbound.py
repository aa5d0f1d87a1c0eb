"""The daemon's connections on an agent's behalf: to an address that was checked, or through the operator's proxy."""

import asyncio
import base64
import re
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from ledgerd.allowlist import Address, Allowlist, Host, is_loopback, plain_address

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Resolver = Callable[[str], Awaitable[list[str]]]

CONNECT_TIMEOUT_S = 30
NEXT_ADDRESS_S = 5
LOOKUP_BESIDE_PROXY_S = 2


class Refused(Exception):
    """The list or the policy forbids it."""


async def look_up(name: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


class Unrestricted(Allowlist):
    """For a set-up, which has the machine's whole network."""

    @classmethod
    def for_settings(cls, values: Iterable[str]) -> "Unrestricted":
        """Where a package index is on the daemon's loopback, that name must not lead to the container's own."""
        named = {name for value in values for name in re.findall(r"(?:://|@)(localhost|127\.0\.0\.1)\b", value)}
        return cls([Host(name) for name in sorted(named)])

    def refusal(self, host: Host) -> None:
        return None

    def refusal_at(self, host: Host, address: Address) -> None:
        return None


class UpstreamProxy:
    """The one that the daemon's variables name. Its login never reaches an agent, or an error's text."""

    def __init__(self, written: str) -> None:
        try:
            self._url = url = urlsplit(written if "://" in written else f"http://{written}")
            self._port = url.port or {"http": 80, "https": 443}[url.scheme]
        except (ValueError, KeyError):
            url = urlsplit("")
        if url.scheme not in ("http", "https") or not url.hostname:
            raise OSError("the daemon's proxy variable names no HTTP proxy, such as http://proxy.example.org:3128")
        login = f"{unquote(url.username or '')}:{unquote(url.password or '')}".encode()
        self.headers = [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))] if url.username else []

    async def connect(self) -> Streams:
        try:
            return await asyncio.open_connection(self._url.hostname, self._port, ssl=self._url.scheme == "https")
        except OSError as error:
            raise OSError(f"the daemon's own proxy cannot be reached ({type(error).__name__})") from None

    async def tunnel(self, host: Host) -> Streams:
        reader, writer = await self.connect()
        try:
            login = b"".join(b"%s: %s\r\n" % each for each in self.headers)
            writer.write(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n".encode() + login + b"\r\n")
            status = b""
            with suppress(EOFError, asyncio.LimitOverrunError):
                status = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
            if not status.startswith(b"2"):
                said = f"answered HTTP {status.decode()}" if status.isdigit() else "gave no answer"
                raise OSError(f"the daemon's own proxy {said}")
        except BaseException:
            writer.close()
            raise
        return reader, writer


class Outbound:
    def __init__(self, allowlist: Allowlist, resolver: Resolver = look_up) -> None:
        self.allowlist, self._resolver = allowlist, resolver
        self._addresses: dict[str, list[str]] = {}

    async def connect(self, host: Host, is_tunnel: bool) -> tuple[Streams, UpstreamProxy | None]:
        """Also gives the proxy to which a plain request must then be addressed. Raises Refused or OSError."""
        if refusal := self.allowlist.refusal(host):
            raise Refused(refusal)
        proxy = _proxy_for(host, is_tunnel)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                addresses = await self._checked_addresses(host, is_needed=proxy is None)
                if proxy is None:
                    return await _connect_to_any(addresses, host), None
                return (await proxy.tunnel(host), None) if is_tunnel else (await proxy.connect(), proxy)
        except TimeoutError:
            raise OSError("connecting to it timed out") from None

    async def _checked_addresses(self, host: Host, is_needed: bool) -> list[str]:
        """The connection goes to these very addresses, so that a second lookup cannot answer differently."""
        if host.name not in self._addresses:
            try:
                async with asyncio.timeout(None if is_needed else LOOKUP_BESIDE_PROXY_S):
                    self._addresses[host.name] = await self._resolver(host.name)
            except OSError:
                if is_needed:
                    raise OSError("the daemon's machine cannot look up its name") from None
                self._addresses[host.name] = []  # Behind a proxy, often only the proxy can.
        for address in self._addresses[host.name]:
            if refusal := self.allowlist.refusal_at(host, plain_address(address)):
                raise Refused(refusal)
        return self._addresses[host.name]


def _proxy_for(host: Host, is_tunnel: bool) -> UpstreamProxy | None:
    named = getproxies_environment()
    written = named.get("https" if is_tunnel and host.port != 80 else "http") or named.get("all")
    if not written or (host.address and is_loopback(host.address)) or proxy_bypass_environment(str(host), named):
        return None
    return UpstreamProxy(written)


async def _connect_to_any(addresses: list[str], host: Host) -> Streams:
    cause = "it has no address"
    for address in addresses:
        try:
            async with asyncio.timeout(None if address == addresses[-1] else NEXT_ADDRESS_S):
                return await asyncio.open_connection(address, host.port)
        except OSError as error:
            cause = f"connecting to it failed ({type(error).__name__})"
    raise OSError(cause)
