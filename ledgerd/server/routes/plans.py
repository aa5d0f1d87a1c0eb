"""Freezing plans, finding them and running them."""

import asyncio
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta

from ledgerd.core.state import PlanState
from ledgerd.plans.amendments import amended_content, propose
from ledgerd.plans.freezing import freeze
from ledgerd.plans.prices import prices_to_freeze
from ledgerd.plans.trial import Trial
from ledgerd.repositories.packs import PIECE_BYTES, Repository
from ledgerd.run.probe_command import probe_plan
from ledgerd.server import uploads
from ledgerd.server.routing import READERS, UPLOAD, Call, Routes
from ledgerd.server.uploads import Stored, completed
from ledgerd.server.views import previews, statuses
from ledgerd.server.views.previews import briefing_of
from ledgerd.server.views.reuse import Asker
from ledgerd.study.draft import Submission
from ledgerd.text.refusals import refusal
from ledgerd_contracts import views
from ledgerd_contracts.codes import Isolation, Reason, Role

WORKING = (Role.SUBMITTER, Role.APPROVER)
MAX_WANTED_BYTES = 16 * 2**20

Wait = Annotated[float, Meta(ge=0, le=30)]

route = Routes()


@route("POST", "/missing", WORKING, MAX_WANTED_BYTES)
async def missing(call: Call, body: views.Wanted) -> list[str]:
    """Of these files and lists of cases, those that a submission must bring."""
    stored, absent = Stored(call.ledger), []
    for each in body.sha256:
        absent += [each] * (stored.get(each) is None)
        await asyncio.sleep(0)
    return absent


@route("POST", "/previews", WORKING, UPLOAD)
async def preview(
    call: Call,
    body: Submission,
    effect: Annotated[float, Meta(ge=0, le=1)] = 0,
    isolation: Isolation = Isolation.SANDBOX,
    cluster: bool = False,
) -> views.Preview:
    """Checks a study, and records nothing. What an exploratory one can reuse depends on where it would run."""
    examined = await _examined(call, body)
    return previews.preview(call.app.services, *examined, Asker(call.key, isolation, cluster), effect)


async def _examined(call: Call, body: Submission) -> tuple[Trial, views.Forecast, list[str]]:
    frozen = [plan.frozen.design for plan in call.state.plans.values()]
    examined = await asyncio.to_thread(previews.examine, call.app.services, completed(call.ledger, body), frozen)
    await call.ledger.durable()  # A preview reads other plans' studies from the disk.
    return examined


@route("GET", "/repositories", WORKING)
async def list_repositories(call: Call) -> list[Repository]:
    """The histories that are stored, on whose packs a submission may build."""
    return uploads.stored(call.ledger)[0]


@route("POST", "/pieces", [Role.SUBMITTER], PIECE_BYTES)
async def store_piece(call: Call, body: bytes) -> str:
    """A piece of a git pack, for a submission to name by the SHA-256 that this gives."""
    return await asyncio.to_thread(uploads.receive_piece, call.app.services.home.cache, body)


@route("POST", "/plans", [Role.SUBMITTER], UPLOAD)
async def freeze_plan(
    call: Call, body: Submission, expect: str = "", new_plan: bool = False, unless_regradable: bool = False
) -> views.Preview:
    """`expect` gives the start of the only digest to accept. `new_plan` may leave another unfinished.

    With `unless_regradable`, a study that differs from a paid plan only in its grading is only previewed.
    """
    services = call.app.services
    trial, forecast, warnings = await _examined(call, body)
    planned = previews.preview(services, trial, forecast, warnings, Asker(call.key))
    if unless_regradable and planned.regradable:
        return planned
    previews.require_wanted(planned, expect, new_plan)
    pack_blobs = [] if planned.frozen else await uploads.store(call.app, body, trial.draft)
    if call.holder and call.holder.revoked:
        raise refusal(Reason.KEY_REVOKED, "")
    prices = prices_to_freeze(services.config, trial.design)
    freeze(call.ledger, trial, body.git, call.key, body.repositories, pack_blobs, prices)
    uploads.clear_waiting(services.home.cache, body.repositories)
    return msgspec.structs.replace(planned, frozen=True)


@route("GET", "/lookup", READERS)
async def look_up(
    call: Call, study: str = "", content: str | None = None, rehearsal: bool = False, prefer: views.Preference = ""
) -> views.Status:
    """A plan, by its study's name or the start of its digest."""
    await call.ledger.durable()
    amended = partial(amended_content, call.ledger.reader)
    plan = statuses.find_plan(call.state, study, content, rehearsal, prefer, amended)
    return msgspec.structs.replace(call.app.status(plan), amended_content=amended(plan))


@route("GET", "/plans", READERS)
async def list_plans(call: Call) -> list[views.Status]:
    """Oldest first."""
    return [call.app.status(plan) for plan in call.state.plans.values()]


@route("GET", "/plans/{plan}", READERS)
async def status(call: Call, plan: PlanState, wait_s: Wait = 0) -> views.Status:
    """With `wait_s`, answers when the run ends or that time is up."""
    if wait_s:
        await call.app.runs.wait_for_end(plan, wait_s)
    return call.app.status(plan)


@route("GET", "/plans/{plan}/briefing", READERS)
async def briefing(call: Call, plan: PlanState) -> views.Briefing:
    """What it will run and may cost."""
    return await briefing_of(call.app, plan)


@route("POST", "/plans/{plan}/runs", WORKING)
async def start_run(call: Call, plan: PlanState, body: views.RunOrder) -> views.Status:
    """Starts or resumes it, within its authorization."""
    call.app.runs.start(plan, body)
    await call.app.runs.begun(plan)
    return call.app.status(plan)


@route("POST", "/plans/{plan}/cancel", [*WORKING, Role.ADMIN])
async def cancel(call: Call, plan: PlanState) -> views.Status:
    """Answers that are already being paid for are awaited and kept."""
    call.app.runs.cancel(plan)
    return call.app.status(plan)


@route("POST", "/plans/{plan}/proposals", [Role.APPROVER], UPLOAD)
async def propose_amendment(call: Call, plan: PlanState, body: Submission) -> views.Proposal:
    """Stores changed graders, and gives the amendment to sign."""
    services, submission = call.app.services, completed(call.ledger, body)
    uploads.require_no_key(services, submission)
    return views.Proposal(propose(call.ledger, plan, submission.draft, services.config, services.registry))


@route("POST", "/plans/{plan}/probe", WORKING)
async def probe(call: Call, plan: PlanState) -> views.ProbeView:
    """Checks that its agents work and are confined."""
    return await probe_plan(call.app.services, plan)
