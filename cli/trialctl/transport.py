"""Reaches a daemon: the local one at its socket, or a shared one over TLS with every request signed."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import httpx2
import msgspec

from ledgerd.errors import BadInput, CheckFailed, NoDaemon, Problem, Refusal, TooFast, TooLarge
from ledgerd.home import Home
from ledgerd.remote import Remote, Signer
from ledgerd_contracts import views

TIMEOUT_S = 600
CONNECT_TIMEOUT_S = 10
TRIES = 6
UNSIGNED = ("/health", "/join")

Query = Mapping[str, str | float | bool | None]


class Transport:
    def __init__(self, place: Home | Remote) -> None:
        self._place = place
        self._signer: Signer | None = None
        if isinstance(place, Remote):
            url, transport = place.url, httpx2.HTTPTransport(verify=place.tls_context(), trust_env=False)
        else:
            # No certificates are loaded and no proxy is asked: this only ever opens the socket.
            url, transport = (
                "http://ledgerd",
                httpx2.HTTPTransport(uds=place.socket_address, verify=False, trust_env=False),
            )
        timeout = httpx2.Timeout(TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
        self._http = httpx2.Client(transport=transport, base_url=f"{url}/v1", timeout=timeout, trust_env=False)

    def send(self, method: str, path: str, content: bytes = b"", query: Query | None = None) -> bytes:
        with self.stream(method, path, content, query) as chunks:
            return b"".join(chunks)

    @contextmanager
    def stream(
        self, method: str, path: str, content: bytes = b"", query: Query | None = None
    ) -> Iterator[Iterator[bytes]]:
        given = {name: str(value).encode(errors="replace").decode() for name, value in (query or {}).items() if value}
        try:
            with closing(self._accepted(method, path, content, given)) as response:
                yield response.iter_bytes()
        except httpx2.InvalidURL:
            raise BadInput("An argument is far too long.") from None
        except httpx2.TransportError as error:
            raise self._unreachable(error) from None

    def _accepted(self, method: str, path: str, content: bytes, query: dict[str, str]) -> httpx2.Response:
        """Sends again only what the daemon says that it turned away at the door."""
        for _ in range(TRIES):
            request = self._http.build_request(method, path, content=content, params=query)
            if isinstance(self._place, Remote) and path not in UNSIGNED:
                self._signer = self._signer or Signer(
                    self._place, msgspec.json.decode(self.send("GET", "/health"), type=views.Health)
                )
                request.headers.update(self._signer.headers(method, request.url.raw_path.decode(), content))
            response = self._http.send(request, stream=True)
            if not response.is_error:
                return response
            problem = _problem(response.status_code, response.read())
            if problem.code == TooFast.default_code:
                time.sleep(1)
            elif problem.code == "stale":
                self._signer = None
            else:
                break
        if problem.code == "stale":
            message = "The daemon there keeps another ledger than the one that you joined, or a restored one."
            raise CheckFailed(f"{message} If you know why, ask an admin for a new invitation.", code="new_identity")
        raise problem

    def _unreachable(self, error: httpx2.TransportError) -> Problem:
        if isinstance(self._place, Home):
            return NoDaemon(
                "The daemon stopped answering. Requests in flight may have been billed, and none will be sent "
                f"again by itself. See where things stand with: trialctl list (its log is {self._place.log})"
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            message = f"{self._place.url} shows a certificate that is not the one trusted ({error}). Nothing was sent."
            return CheckFailed(f"{message} If it was replaced, ask an admin for a new invitation.", code="certificate")
        return NoDaemon(
            f"{self._place.url} does not answer ({error or type(error).__name__}). "
            "If only the network is down, runs there go on. Try again, or to use a daemon of your own: trialctl leave"
        )


def _problem(status: int, body: bytes) -> Problem:
    try:
        error = msgspec.json.decode(body, type=views.ErrorView)
    except ValueError:
        return NoDaemon(f"The daemon gave an answer that is not understood: {body[:200].decode(errors='replace')}")
    if status in (BadInput.http_status, TooLarge.http_status):
        return BadInput(error.message, code=error.code, key=error.key, case=error.case)
    return (Refusal if status < 500 else CheckFailed)(error.message, code=error.code)
