"""One-time links to the pages, and the browser sessions that they become."""

import asyncio
import hmac
import secrets
import time
from dataclasses import dataclass, field

from aiohttp import web

from ledgerd.core.people import Holder
from ledgerd_contracts.views import Address, LabellingOrder, Link

LINK_S = 10 * 60
LABELLING_LINK_S = 24 * 3600  # It may have to travel to the rater.
IDLE_SESSION_S = 12 * 3600
MOST_PER_KEY = 100


@dataclass
class BrowserSession:
    holder: Holder | None  # Who asked for the link. None is the socket's owner.
    packet: str | None = None  # With `labelling`, the only thing that it shows.
    labelling: LabellingOrder | None = None
    cookie: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    until_s: float = 0

    @property
    def is_valid(self) -> bool:
        return time.monotonic() < self.until_s and not (self.holder and self.holder.revoked)


class BrowserSessions:
    def __init__(self) -> None:
        self._links: dict[str, BrowserSession] = {}
        self._sessions: dict[str, BrowserSession] = {}
        self.loopback: web.AppRunner | None = None  # Serves only pages, and listens from the first link on.
        self._starting = asyncio.Lock()

    async def link(self, session: BrowserSession, address: Address | None) -> Link:
        valid_s = LABELLING_LINK_S if session.labelling else LINK_S
        path = f"/open/{_add(self._links, session, valid_s)}"
        if address:
            return Link(address.url + path, valid_s, address.certificate_sha256 if address.generated else None)
        return Link(await self._loopback_url() + path, valid_s)

    def redeem(self, token: str) -> tuple[str, BrowserSession] | None:
        session = self._links.pop(token, None)
        return (_add(self._sessions, session, IDLE_SESSION_S), session) if session and session.is_valid else None

    def session(self, name: str, cookie: str) -> BrowserSession | None:
        """It takes both: an address is copied and kept in histories, and a cookie goes to every port of its host."""
        session = self._sessions.get(name)
        if not (
            session
            and session.is_valid
            and hmac.compare_digest(session.cookie.encode(), cookie.encode(errors="replace"))
        ):
            return None
        session.until_s = time.monotonic() + IDLE_SESSION_S
        return session

    async def _loopback_url(self) -> str:
        if self.loopback is None:
            raise RuntimeError("the pages have not been set up")
        async with self._starting:
            if not self.loopback.addresses:
                await web.TCPSite(self.loopback, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.loopback.addresses[0][1]}"


def _add(table: dict[str, BrowserSession], session: BrowserSession, valid_s: float) -> str:
    own = [name for name, each in table.items() if each.holder is session.holder]
    for name in {*own[:-MOST_PER_KEY], *(name for name, each in table.items() if not each.is_valid)}:
        del table[name]
    session.until_s, name = time.monotonic() + valid_s, secrets.token_urlsafe(24)
    table[name] = session
    return name
