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
class Visit:
    holder: Holder | None  # Who asked for the link. None is the socket's owner.
    packet: str | None = None  # With `labelling`, the only thing that it shows.
    labelling: LabellingOrder | None = None
    cookie: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    until_s: float = 0

    @property
    def is_valid(self) -> bool:
        return time.monotonic() < self.until_s and not (self.holder and self.holder.revoked)


class Visits:
    def __init__(self) -> None:
        self._links: dict[str, Visit] = {}
        self._sessions: dict[str, Visit] = {}
        self.loopback: web.AppRunner | None = None  # Serves only pages, and listens from the first link on.
        self._starting = asyncio.Lock()

    async def link(self, visit: Visit, address: Address | None) -> Link:
        valid_s = LABELLING_LINK_S if visit.labelling else LINK_S
        path = f"/open/{_add(self._links, visit, valid_s)}"
        if address:
            return Link(address.url + path, valid_s, address.certificate_sha256 if address.generated else None)
        return Link(await self._loopback_url() + path, valid_s)

    def redeem(self, token: str) -> tuple[str, Visit] | None:
        visit = self._links.pop(token, None)
        return (_add(self._sessions, visit, IDLE_SESSION_S), visit) if visit and visit.is_valid else None

    def session(self, name: str, cookie: str) -> Visit | None:
        """It takes both: an address is copied and kept in histories, and a cookie goes to every port of its host."""
        visit = self._sessions.get(name)
        if not (
            visit and visit.is_valid and hmac.compare_digest(visit.cookie.encode(), cookie.encode(errors="replace"))
        ):
            return None
        visit.until_s = time.monotonic() + IDLE_SESSION_S
        return visit

    async def _loopback_url(self) -> str:
        if self.loopback is None:
            raise RuntimeError("the pages have not been set up")
        async with self._starting:
            if not self.loopback.addresses:
                await web.TCPSite(self.loopback, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.loopback.addresses[0][1]}"


def _add(table: dict[str, Visit], visit: Visit, valid_s: float) -> str:
    own = [name for name, each in table.items() if each.holder is visit.holder]
    for name in {*own[:-MOST_PER_KEY], *(name for name, each in table.items() if not each.is_valid)}:
        del table[name]
    visit.until_s, name = time.monotonic() + valid_s, secrets.token_urlsafe(24)
    table[name] = visit
    return name
