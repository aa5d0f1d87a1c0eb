"""The routes. Each gives a record, which is sent only once all that it tells of is on disk."""

import asyncio
import importlib
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from ledgerd.advice import refusal
from ledgerd.analysis.report import build_report
from ledgerd.core import governance
from ledgerd.core.envelope import command_in
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput, CheckFailed, Problem, Refusal
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.merkle import prove_consistency, prove_inclusion
from ledgerd.log.notes import claimed_size
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.server import doctor, previews, statuses, units
from ledgerd.server.cosigning import Cosigning
from ledgerd.server.lifetime import Lifetime
from ledgerd.server.transcripts import transcripts_of
from ledgerd.study.amending import propose
from ledgerd.study.draft import Submission
from ledgerd.study.freezing import freeze, stored_ids
from ledgerd_contracts import views
from ledgerd_contracts.codes import Reason, Stopping
from ledgerd_contracts.commands import PlanCommand

MAX_BODY_BYTES = 256 * 2**20
MAX_WAIT_S = 30
LOG_PAGE_ENTRIES = 5000

BodyT = TypeVar("BodyT")
Route = Callable[[web.Request], Awaitable[object]]


class Api:
    def __init__(self, services: Services, runs: Runs, lifetime: Lifetime, cosigning: Cosigning) -> None:
        self._cosigning = cosigning
        self._services, self._runs, self._lifetime = services, runs, lifetime
        self._ledger, self._state = services.ledger, services.ledger.state

    def application(self) -> web.Application:
        routes: list[tuple[str, str, Route]] = [
            ("GET", "/health", self.health),
            ("POST", "/stop", self.stop),
            ("GET", "/doctor", self.doctor),
            ("GET", "/checkpoint", self.checkpoint),
            ("GET", "/receipt", self.receipt),
            ("GET", "/log", self.log),
            ("POST", "/blobs", self.store_blob),
            ("POST", "/commands", self.accept_command),
            ("POST", "/previews", self.preview),
            ("GET", "/lookup", self.look_up),
            ("GET", "/plans", self.list_plans),
            ("POST", "/plans", self.freeze),
            ("GET", "/plans/{plan}", self.status),
            ("POST", "/plans/{plan}/runs", self.start_run),
            ("POST", "/plans/{plan}/cancel", self.cancel),
            ("POST", "/plans/{plan}/proposals", self.propose_amendment),
            ("POST", "/plans/{plan}/probe", self.probe),
            ("GET", "/plans/{plan}/units", self.list_units),
            ("GET", "/plans/{plan}/unit", self.unit),
            ("GET", "/plans/{plan}/transcripts", self.transcripts),
            ("GET", "/plans/{plan}/report", self.report),
        ]
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.add_routes(web.route(method, f"/v1{path}", self._serving(route)) for method, path, route in routes)
        return app

    async def health(self, request: web.Request) -> views.Health:
        return self._lifetime.health(self._state.origin)

    async def stop(self, request: web.Request) -> views.Health:
        if "if_idle" in request.query and self._runs.busy:
            raise Refusal("The daemon is running a study.", code="busy")
        self._lifetime.ask_to_stop()
        return await self.health(request)

    async def checkpoint(self, request: web.Request) -> views.CheckpointView:
        """`since` asks for a proof that it extends that size, and `cosigned` waits a moment for the witnesses."""
        await self._ledger.durable()
        note = (
            await self._cosigning.cosigned_head()
            if "cosigned" in request.query
            else self._ledger.reader.checkpoint() or ""
        )
        since, size = int(_number(request, "since", 2**63)), claimed_size(note)
        proof = prove_consistency(self._ledger.subtree_root, since, size) if since <= size else []
        return views.CheckpointView(
            note, self._state.verifier_key, size, proof, self._state.earlier_keys, self._cosigning.problems
        )

    async def receipt(self, request: web.Request) -> views.Receipt:
        note, index = await self._cosigning.cosigned_head(), int(_number(request, "index", 2**53))
        if index >= (size := claimed_size(note)):
            raise BadInput(f"The log has no entry {index}: its last is {size - 1}.")
        entry = next(self._ledger.reader.entries(index, 1)).decode()
        return views.Receipt(index, entry, prove_inclusion(self._ledger.subtree_root, index, size), note)

    async def log(self, request: web.Request) -> bytes:
        """One page of entries, a line each. An empty page is the end."""
        start = int(_number(request, "start", 2**53))
        return b"".join(entry + b"\n" for entry in self._ledger.reader.entries(start, LOG_PAGE_ENTRIES))

    async def store_blob(self, request: web.Request) -> str:
        return self._ledger.put(self._services.gateway.scrubber.answer(await request.read()))

    async def accept_command(self, request: web.Request) -> views.Status:
        signed = await _body(request, views.SignedCommand)
        try:
            if not isinstance(command := command_in(signed.envelope), PlanCommand):
                raise ValueError("a redaction is made with `ledgerd redact`")
            plan = command.plan
        except ValueError as error:
            raise BadInput(f"The signed command is not valid: {error}.") from None
        # Whoever can open the socket owns the ledger, and so may bring their own key.
        self._ledger.decide(governance.enrol_key, signed.public_key)
        if isinstance(decision := self._ledger.decide(governance.accept_command, signed.envelope), Reason):
            raise refusal(decision, plan)
        self._runs.announce_change()
        return self._status(self._state.plans[plan])

    async def preview(self, request: web.Request) -> views.Preview:
        submission = await _body(request, Submission)
        return previews.preview(
            self._services,
            *await asyncio.to_thread(previews.examine, self._services, submission),
            _number(request, "effect", 1),
        )

    async def freeze(self, request: web.Request) -> views.Preview:
        """`expect` gives the start of the only digest to accept. `new_plan` may leave another unfinished."""
        submission = await _body(request, Submission)
        trial, forecast, warnings = await asyncio.to_thread(previews.examine, self._services, submission)
        preview = previews.preview(self._services, trial, forecast, warnings)
        previews.require_wanted(preview, request.query.get("expect", ""), "new_plan" in request.query)
        freeze(self._ledger, trial, submission.git)
        return msgspec.structs.replace(preview, frozen=True)

    async def look_up(self, request: web.Request) -> views.Status:
        query = request.query
        plan = statuses.find_plan(
            self._state, query.get("study", ""), query.get("content"), "rehearsal" in query, query.get("prefer", "")
        )
        return self._status(plan)

    async def list_plans(self, request: web.Request) -> list[views.Status]:
        return [self._status(plan) for plan in self._state.plans.values()]

    async def status(self, request: web.Request) -> views.Status:
        """With `wait_s`, answers when the run ends or that time is up."""
        plan = self._plan(request)
        if wait_s := _number(request, "wait_s", MAX_WAIT_S):
            await self._runs.wait_for_end(plan, wait_s)
        return self._status(plan)

    async def start_run(self, request: web.Request) -> views.Status:
        plan = self._plan(request)
        self._runs.start(plan, await _body(request, views.RunOrder))
        return self._status(plan)

    async def cancel(self, request: web.Request) -> views.Status:
        self._runs.cancel(self._plan(request))
        return await self.status(request)

    async def list_units(self, request: web.Request) -> list[views.UnitView]:
        return units.list_units(self._ledger.reader, self._plan(request))

    async def unit(self, request: web.Request) -> views.UnitDetail:
        return units.unit_detail(self._ledger.reader, self._plan(request), request.query.get("name", ""))

    async def report(self, request: web.Request) -> object:
        """With `in_full`, it lists cases and units too."""
        plan = self._plan(request)
        is_sequential = plan.design.analysis.stopping is not Stopping.FIXED
        # In a thread, or every run would wait for it.
        await asyncio.to_thread(importlib.import_module, "scipy.optimize" if is_sequential else "scipy.special")
        await self._ledger.durable()
        ids = stored_ids(self._ledger.reader, plan.frozen) if "in_full" in request.query else None
        return build_report(self._state, plan, self._ledger.sign_head(), ids)

    async def transcripts(self, request: web.Request) -> views.Transcripts:
        return await transcripts_of(self._ledger.reader, self._plan(request))

    async def propose_amendment(self, request: web.Request) -> views.Proposal:
        services, submission = self._services, await _body(request, Submission)
        previews.require_no_key(services, submission)
        return views.Proposal(
            propose(self._ledger, self._plan(request), submission.draft, services.config, services.registry)
        )

    async def probe(self, request: web.Request) -> views.ProbeView:
        return await self._runs.probe(self._plan(request))

    async def doctor(self, request: web.Request) -> list[views.Finding]:
        return await asyncio.to_thread(doctor.examine, self._services)

    def _status(self, plan: PlanState) -> views.Status:
        return statuses.status_of(plan, self._runs.stop_details.get(plan.digest, ""))

    def _plan(self, request: web.Request) -> PlanState:
        return statuses.find_plan(self._state, request.match_info["plan"])

    def _serving(self, route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            self._lifetime.note_activity()
            try:
                result, status = await route(request), 200
            except Exception as error:
                problem = _as_problem(error)
                where = (problem.key, problem.case) if isinstance(problem, BadInput) else ((), None)
                result, status = views.ErrorView(problem.code, problem.message, *where), problem.http_status
            if isinstance(result, bytes):
                return web.Response(body=result, content_type="application/jsonl")
            body = msgspec.json.encode(result)
            await self._ledger.durable()
            return web.Response(body=body, status=status, content_type="application/json")

        return handle


def _as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case DamagedBlob():
            return CheckFailed(f"The ledger's {error}. See which entry needs it with: trialctl verify")
        case web.HTTPRequestEntityTooLarge():
            return BadInput(f"The upload is larger than the limit of {MAX_BODY_BYTES >> 20} MB.")
    logging.error("A request failed.", exc_info=error)
    return CheckFailed(f"The daemon met a fault of its own: {error!r}. Its log has the details.", code="fault")


async def _body(request: web.Request, kind: type[BodyT]) -> BodyT:
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The request is not valid: {error}.") from None


def _number(request: web.Request, name: str, most: float) -> float:
    try:
        value = float(request.query.get(name, 0))
    except ValueError:
        value = -1
    if not 0 <= value <= most:
        raise BadInput(f"`{name}` must be a number from 0 to {most}.")
    return value
