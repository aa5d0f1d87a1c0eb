"""One-time links to the pages, and the browser sessions that they become. Both outlast the daemon's process."""

import asyncio
import hashlib
import hmac
import logging
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from aiohttp import web
from msgspec import Struct

from ledgerd.core.people import Holder
from ledgerd.core.state import LedgerState
from ledgerd.errors import BadInput
from ledgerd.files import replacing
from ledgerd_contracts.views import Address, LabellingOrder, Link

LINK_S = 10 * 60
LABELLING_LINK_S = 24 * 3600  # It may have to travel to the rater.
IDLE_SESSION_S = 12 * 3600
RENEWAL_S = 10 * 60  # A page asks every second or two, and each renewal is a write.
MOST_PER_KEY = 100


@dataclass(frozen=True)
class BrowserSession:
    holder: Holder | None  # Who asked for the link. None is the socket's owner.
    packet: str | None = None  # With `labelling`, the only thing that it shows.
    labelling: LabellingOrder | None = None


class _Grant(Struct):
    key: str | None
    packet: str | None
    labelling: LabellingOrder | None
    until_s: float
    cookie_sha256: str = ""


class _Stored(Struct):
    """Tokens, names and cookies are here only as digests, so whoever reads the file cannot get in with it."""

    verifier_key: str  # A restore changes it, and may bring back keys that were revoked.
    port: int = 0  # On loopback.
    links: dict[str, _Grant] = {}
    sessions: dict[str, _Grant] = {}


class BrowserSessions:
    def __init__(self, file: Path, state: LedgerState) -> None:
        self._file, self._state = file, state
        self._stored = _read(file, state.verifier_key)
        self.loopback: web.AppRunner | None = None  # Serves only pages, and listens once there is a link or a session.
        self._starting, self._writing = asyncio.Lock(), asyncio.Lock()

    async def link(self, session: BrowserSession, address: Address | None) -> Link:
        url = address.url if address else await self._loopback_url()
        valid_s = LABELLING_LINK_S if session.labelling else LINK_S
        key = session.holder.key if session.holder else None
        token = self._add(self._stored.links, _Grant(key, session.packet, session.labelling, time.time() + valid_s))
        await self._save()
        pin = address.certificate_sha256 if address and address.generated else None
        return Link(f"{url}/open/{token}", valid_s, pin)

    async def redeem(self, token: str) -> tuple[str, str] | None:
        """Gives the new session's name and cookie."""
        grant = self._stored.links.pop(_digest(token), None)
        if grant is None or not self._is_valid(grant):
            return None
        cookie = secrets.token_urlsafe(24)
        grant.cookie_sha256, grant.until_s = _digest(cookie), time.time() + IDLE_SESSION_S
        name = self._add(self._stored.sessions, grant)
        await self._save()
        return name, cookie

    async def session(self, name: str, cookie: str, renew: bool = True) -> BrowserSession | None:
        """It takes both: an address is copied and kept in histories, and a cookie goes to every port of its host."""
        grant = self._stored.sessions.get(_digest(name))
        if not (grant and self._is_valid(grant) and hmac.compare_digest(grant.cookie_sha256, _digest(cookie))):
            return None
        if renew and grant.until_s < time.time() + IDLE_SESSION_S - RENEWAL_S:
            grant.until_s = time.time() + IDLE_SESSION_S
            await self._save()
        return BrowserSession(self._state.holders[grant.key] if grant.key else None, grant.packet, grant.labelling)

    async def listen_again(self) -> None:
        """Where the tabs that are still open will ask."""
        stored = self._stored
        if stored.port and any(map(self._is_valid, [*stored.links.values(), *stored.sessions.values()])):
            await self._loopback_url()

    async def _loopback_url(self) -> str:
        if self.loopback is None:
            raise RuntimeError("the pages have not been set up")
        async with self._starting:
            if not self.loopback.addresses:
                try:
                    await web.TCPSite(self.loopback, "127.0.0.1", self._stored.port).start()
                except OSError:
                    # Whatever has the port now may have been sent their cookies.
                    self._stored = _Stored(self._state.verifier_key)
                    await self._save()
                    await web.TCPSite(self.loopback, "127.0.0.1", 0).start()
                self._stored.port = self.loopback.addresses[0][1]
        return f"http://127.0.0.1:{self._stored.port}"

    def _is_valid(self, grant: _Grant) -> bool:
        holder = self._state.holders.get(grant.key or "")
        return time.time() < grant.until_s and (grant.key is None or (holder is not None and not holder.revoked))

    def _add(self, table: dict[str, _Grant], grant: _Grant) -> str:
        own = [name for name, each in table.items() if each.key == grant.key]
        for name in {*own[:-MOST_PER_KEY], *(name for name, each in table.items() if not self._is_valid(each))}:
            del table[name]
        table[_digest(secret := secrets.token_urlsafe(24))] = grant
        return secret

    async def _save(self) -> None:
        async with self._writing:
            await asyncio.to_thread(_write, self._file, msgspec.json.encode(self._stored))


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _read(file: Path, verifier_key: str) -> _Stored:
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=_Stored)
    except FileNotFoundError:
        return _Stored(verifier_key)
    except (OSError, ValueError) as error:
        logging.warning("%s cannot be read, so the pages need new links: %s", file, error)
        return _Stored(verifier_key)
    return stored if stored.verifier_key == verifier_key else _Stored(verifier_key)


def _write(file: Path, data: bytes) -> None:
    try:
        with replacing(file) as draft:
            draft.write_bytes(data)
    except BadInput as error:
        logging.warning("Visits to the pages will not outlast a restart: %s", error)
        with suppress(OSError):
            file.unlink()  # Or a link that has been used would work again.
