"""The daemon's API, as typed calls."""

from collections.abc import Iterator
from hashlib import sha256
from typing import IO, TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from ledgerd.home import Home
from ledgerd.remote import Remote
from ledgerd_contracts import views
from ledgerd_contracts.commands import Envelope
from ledgerd_contracts.reports import Report
from ledgerd_contracts.reviews import LabelsFile, Packet
from trialctl.transport import Query, Transport

if TYPE_CHECKING:
    from ledgerd.repositories.packs import Repository
    from ledgerd.study.draft import Submission

ResultT = TypeVar("ResultT")


class Client:
    def __init__(self, place: Home | Remote) -> None:
        self.place = place
        self._transport = Transport(place)

    @property
    def where(self) -> str:
        return self.place.url if isinstance(self.place, Remote) else str(self.place.path.resolve())

    def health(self) -> views.Health:
        return self._call("GET", "/health", views.Health)

    def stop_if_idle(self) -> views.Health:
        return self._call("POST", "/stop", views.Health, query={"if_idle": True})

    def doctor(self) -> list[views.Finding]:
        return self._call("GET", "/doctor", list[views.Finding])

    def plugins(self) -> views.Plugins:
        return self._call("GET", "/plugins", views.Plugins)

    def probe(self, plan: str) -> views.ProbeView:
        return self._call("POST", f"/plans/{plan}/probe", views.ProbeView)

    def propose_amendment(self, plan: str, submission: "Submission") -> views.Proposal:
        return self._call("POST", f"/plans/{plan}/proposals", views.Proposal, self._slimmed(submission))

    def checkpoint(self, since: int = 0, cosigned: bool = False) -> views.CheckpointView:
        return self._call("GET", "/checkpoint", views.CheckpointView, query={"since": since, "cosigned": cosigned})

    def receipt(self, index: int) -> views.Receipt:
        return self._call("GET", "/receipt", views.Receipt, query={"index": index})

    def log_entries(self) -> Iterator[bytes]:
        start = 0
        while page := self._transport.send("GET", "/log", b"", {"start": start}).split(b"\n")[:-1]:
            yield from page
            start += len(page)

    def store_blob(self, data: bytes) -> str:
        return msgspec.json.decode(self._transport.send("POST", "/blobs", data, {}), type=str)

    def repositories(self) -> "list[Repository]":
        from ledgerd.repositories.packs import Repository

        return self._call("GET", "/repositories", list[Repository])

    def store_piece(self, data: bytes) -> str:
        return msgspec.json.decode(self._transport.send("POST", "/pieces", data, {}), type=str)

    def send_command(self, command: views.SignedCommand) -> views.Status:
        return self._call("POST", "/commands", views.Status, command)

    def preview(self, submission: "Submission", effect: float | None = None) -> views.Preview:
        return self._call("POST", "/previews", views.Preview, self._slimmed(submission), {"effect": effect})

    def freeze(self, submission: "Submission", expect: str | None, new_plan: bool) -> views.Preview:
        return self._call(
            "POST", "/plans", views.Preview, self._slimmed(submission), {"expect": expect, "new_plan": new_plan}
        )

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

    def records(self, plan: str, numbers: range) -> Iterator[views.UnitRecord]:
        start = numbers.start
        while start < numbers.stop:
            query = {"start": start, "stop": numbers.stop}
            if not (page := self._call("GET", f"/plans/{plan}/records", list[views.UnitRecord], query=query)):
                return
            yield from page
            start += len(page)

    def report(self, plan: str, in_full: bool = True) -> Report:
        return self._call("GET", f"/plans/{plan}/report", Report, query={"in_full": in_full})

    def transcripts(self, plan: str) -> views.Transcripts:
        return self._call("GET", f"/plans/{plan}/transcripts", views.Transcripts)

    def briefing(self, plan: str) -> views.Briefing:
        return self._call("GET", f"/plans/{plan}/briefing", views.Briefing)

    def export(self, plan: str, with_evidence: bool, file: IO[bytes]) -> None:
        with self._transport.stream("GET", f"/plans/{plan}/export", query={"no_evidence": not with_evidence}) as chunks:
            file.writelines(chunks)

    def link(self) -> views.Link:
        return self._call("POST", "/links", views.Link)

    def address(self) -> views.Address:
        return self._call("GET", "/address", views.Address)

    def list_keys(self) -> list[views.KeyView]:
        return self._call("GET", "/keys", list[views.KeyView])

    def manage_keys(self, command: views.SignedCommand) -> list[views.KeyView]:
        return self._call("POST", "/keys", list[views.KeyView], command)

    def join(self, envelope: Envelope) -> views.KeyView:
        return self._call("POST", "/join", views.KeyView, envelope)

    def me(self) -> views.KeyView:
        return self._call("GET", "/me", views.KeyView)

    def review(self, plan: str) -> views.ReviewView:
        return self._call("GET", f"/plans/{plan}/review", views.ReviewView)

    def make_packet(self, plan: str, order: views.PacketOrder) -> views.PacketView:
        return self._call("POST", f"/plans/{plan}/review/packet", views.PacketView, order)

    def finalize(self, plan: str) -> views.ReviewView:
        return self._call("POST", f"/plans/{plan}/review/final", views.ReviewView)

    def packet(self, code: str, adjudication: bool = False) -> Packet:
        return self._call("GET", f"/packets/{code}", Packet, query={"adjudication": adjudication})

    def labelling_link(self, code: str, order: views.LabellingOrder) -> views.Link:
        return self._call("POST", f"/packets/{code}/links", views.Link, order)

    def draft(self, code: str, order: views.LabellingOrder) -> LabelsFile:
        return self._call("GET", f"/packets/{code}/draft", LabelsFile, query=msgspec.structs.asdict(order))

    def hand_in(self, labels: views.SignedLabels) -> views.LabelsReceipt:
        return self._call("POST", "/labels", views.LabelsReceipt, labels)

    def _slimmed(self, submission: "Submission") -> "Submission":
        """Without what the daemon has already."""
        from ledgerd.study.draft import frozen_bytes

        draft, cases = submission.draft, sha256(frozen_bytes(submission.draft.cases)).hexdigest()
        missing = set(self._call("POST", "/missing", list[str], views.Wanted([cases, *draft.contents])))
        draft = replace(draft, contents={digest: data for digest, data in draft.contents.items() if digest in missing})
        if cases in missing:
            return replace(submission, draft=draft)
        return replace(submission, draft=replace(draft, cases=[]), cases_sha256=cases)

    def _call(
        self, method: str, path: str, result: type[ResultT], body: object = None, query: Query | None = None
    ) -> ResultT:
        content = b"" if body is None else msgspec.json.encode(body)
        return msgspec.json.decode(self._transport.send(method, path, content, query), type=result)
