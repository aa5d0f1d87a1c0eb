"""Who may call over the network: an enrolled key, on a fresh signature, at a bounded rate."""

import secrets
import time
from collections import OrderedDict

from aiohttp import web

from ledgerd.auth.request_signatures import RequestSignature
from ledgerd.core.people import Holder
from ledgerd.core.state import LedgerState
from ledgerd.errors import TooFast, Unauthenticated
from ledgerd.text.refusals import explain
from ledgerd_contracts.codes import Reason, Role

FRESH_S = 120
BURST_S = 2
WORKERS_FACTOR = 20  # A whole cluster may share one key.
MOST_BUCKETS = 10_000


class Authenticator:
    def __init__(self, state: LedgerState, requests_per_second: int) -> None:
        self._state, self._rate = state, requests_per_second
        # Nonces are forgotten at a restart, so no signature outlives one.
        self.tag = f"{state.origin}/{secrets.token_hex(16)}"
        self._clock_offset_s = time.time() - time.monotonic()
        self._nonces: OrderedDict[tuple[str, str], float] = OrderedDict()
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    @property
    def time_s(self) -> int:
        """It never goes back, which would make forgotten signatures fresh again."""
        return int(time.monotonic() + self._clock_offset_s)

    def holder_of(self, request: web.Request) -> Holder:
        """Judges by the headers alone, so that a stranger's body is never read."""
        try:
            holder, signature = self._signer(request)
        except Unauthenticated:
            self.pace_address(request)
            raise
        self._pace(holder.key, self._rate * (WORKERS_FACTOR if Role.WORKER in holder.roles else 1))
        self._remember(holder.key, signature.nonce)
        return holder

    def pace_address(self, request: web.Request) -> None:
        self._pace(f"from {request.remote}", self._rate)

    def _signer(self, request: web.Request) -> tuple[Holder, RequestSignature]:
        signature = RequestSignature.of(request.method, request.raw_path, request.headers)
        if signature is None:
            raise Unauthenticated("This request is not signed. Enrol a key with: trialctl join CODE")
        holder = self._state.holders.get(signature.key)
        if holder is None:
            raise Unauthenticated("This key is not enrolled. Ask an admin for an invitation.", code=Reason.UNKNOWN_KEY)
        if not signature.is_by(self._state.keys[holder.key]):
            raise Unauthenticated("The request's signature is not valid.", code=Reason.BAD_SIGNATURE)
        if holder.revoked:
            raise Unauthenticated(explain(Reason.KEY_REVOKED, ""), code=Reason.KEY_REVOKED)
        if signature.tag != self.tag or abs(signature.created_s - self.time_s) > FRESH_S:
            raise Unauthenticated("The signature is stale. Take its tag and time from /v1/health.", code="stale")
        if (holder.key, signature.nonce) in self._nonces:
            raise Unauthenticated("This request has been seen before.", code="replayed")
        return holder, signature

    def _remember(self, key: str, nonce: str) -> None:
        while self._nonces and next(iter(self._nonces.values())) < self.time_s:
            self._nonces.popitem(last=False)
        self._nonces[key, nonce] = self.time_s + 2 * FRESH_S

    def _pace(self, who: str, rate: int) -> None:
        now = time.monotonic()
        tokens, then = self._buckets.pop(who, (rate * BURST_S, now))
        tokens = min(rate * BURST_S, tokens + (now - then) * rate)
        self._buckets[who] = (tokens - 1 if tokens >= 1 else tokens), now
        if len(self._buckets) > MOST_BUCKETS:
            self._buckets.popitem(last=False)
        if tokens < 1:
            raise TooFast(f"That is more than the limit of {rate} requests a second. Nothing was done. Slow down.")
