"""The daemon's API, as typed calls."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

import httpx2
import msgspec

from ledgerd.errors import BadInput, CheckFailed, NoDaemon, Problem, Refusal
from ledgerd.home import Home
from ledgerd_contracts import views
from ledgerd_contracts.reports import Report

if TYPE_CHECKING:
    from ledgerd.study.draft import Submission

TIMEOUT_S = 600
ResultT = TypeVar("ResultT")
Query = Mapping[str, str | float | bool | None]


class Client:
    def __init__(self, home: Home) -> None:
        self.home = home
        # No certificates are loaded and no proxy is asked: this only ever opens the socket.
        transport = httpx2.HTTPTransport(uds=home.socket_address, verify=False, trust_env=False)
        self._http = httpx2.Client(
            transport=transport, base_url="http://ledgerd/v1", timeout=TIMEOUT_S, trust_env=False
        )

    def health(self) -> views.Health:
        return self._call("GET", "/health", views.Health)

    def stop_if_idle(self) -> views.Health:
        return self._call("POST", "/stop", views.Health, query={"if_idle": True})

    def doctor(self) -> list[views.Finding]:
        return self._call("GET", "/doctor", list[views.Finding])

    def probe(self, plan: str) -> views.ProbeView:
        return self._call("POST", f"/plans/{plan}/probe", views.ProbeView)

    def propose_amendment(self, plan: str, submission: "Submission") -> views.Proposal:
        return self._call("POST", f"/plans/{plan}/proposals", views.Proposal, submission)

    def checkpoint(self, since: int = 0, cosigned: bool = False) -> views.CheckpointView:
        return self._call("GET", "/checkpoint", views.CheckpointView, query={"since": since, "cosigned": cosigned})

    def receipt(self, index: int) -> views.Receipt:
        return self._call("GET", "/receipt", views.Receipt, query={"index": index})

    def log_entries(self) -> Iterator[bytes]:
        start = 0
        while page := self._send("GET", "/log", b"", {"start": start}).split(b"\n")[:-1]:
            yield from page
            start += len(page)

    def store_blob(self, data: bytes) -> str:
        return msgspec.json.decode(self._send("POST", "/blobs", data, {}), type=str)

    def send_command(self, command: views.SignedCommand) -> views.Status:
        return self._call("POST", "/commands", views.Status, command)

    def preview(self, submission: "Submission", effect: float | None = None) -> views.Preview:
        return self._call("POST", "/previews", views.Preview, submission, {"effect": effect})

    def freeze(self, submission: "Submission", expect: str | None, new_plan: bool) -> views.Preview:
        return self._call("POST", "/plans", views.Preview, submission, {"expect": expect, "new_plan": new_plan})

    def look_up(self, study: str, content: str | None, rehearsal: bool, prefer: views.Preference) -> views.Status:
        query: Query = {"study": study, "content": content, "rehearsal": rehearsal, "prefer": prefer}
        return self._call("GET", "/lookup", views.Status, query=query)

    def plans(self) -> list[views.Status]:
        return self._call("GET", "/plans", list[views.Status])

    def status(self, plan: str, wait_s: float = 0) -> views.Status:
        return self._call("GET", f"/plans/{plan}", views.Status, query={"wait_s": wait_s})

    def start_run(self, plan: str, order: views.RunOrder) -> views.Status:
        return self._call("POST", f"/plans/{plan}/runs", views.Status, order)

    def cancel(self, plan: str) -> views.Status:
        return self._call("POST", f"/plans/{plan}/cancel", views.Status)

    def units(self, plan: str) -> list[views.UnitView]:
        return self._call("GET", f"/plans/{plan}/units", list[views.UnitView])

    def unit(self, plan: str, name: str) -> views.UnitDetail:
        return self._call("GET", f"/plans/{plan}/unit", views.UnitDetail, query={"name": name})

    def report(self, plan: str, in_full: bool = True) -> Report:
        return self._call("GET", f"/plans/{plan}/report", Report, query={"in_full": in_full})

    def transcripts(self, plan: str) -> views.Transcripts:
        return self._call("GET", f"/plans/{plan}/transcripts", views.Transcripts)

    def _call(
        self, method: str, path: str, result: type[ResultT], body: object = None, query: Query | None = None
    ) -> ResultT:
        content = b"" if body is None else msgspec.json.encode(body)
        return msgspec.json.decode(self._send(method, path, content, query or {}), type=result)

    def _send(self, method: str, path: str, content: bytes, query: Query) -> bytes:
        given = {name: str(value).encode(errors="replace").decode() for name, value in query.items() if value}
        try:
            response = self._http.request(method, path, content=content, params=given)
        except httpx2.InvalidURL:
            raise BadInput("An argument is far too long.") from None
        except httpx2.TransportError:
            raise NoDaemon(
                "The daemon stopped answering. Requests in flight may have been billed, and none will be sent "
                f"again by itself. See where things stand with: trialctl list (its log is {self.home.log})"
            ) from None
        if response.is_error:
            raise _problem(response)
        return response.content


def _problem(response: httpx2.Response) -> Problem:
    try:
        error = msgspec.json.decode(response.content, type=views.ErrorView)
    except ValueError:
        return NoDaemon(f"The daemon gave an answer that is not understood: {response.text[:200]}")
    if response.status_code == BadInput.http_status:
        return BadInput(error.message, code=error.code, key=error.key, case=error.case)
    kind = Refusal if response.status_code == Refusal.http_status else CheckFailed
    return kind(error.message, code=error.code)
