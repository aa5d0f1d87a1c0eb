"""A run's first step: unpacks its repositories, and runs and logs the set-ups that its cases need."""

import asyncio
from collections.abc import Callable
from contextlib import closing

from msgspec import Struct

from ledgerd.core import runs
from ledgerd.core.authority import lacks_authority, withdrawn
from ledgerd.core.state import PlanState
from ledgerd.environments.programs import ProgramProblem
from ledgerd.environments.selection import RunEnvironment
from ledgerd.errors import BadInput
from ledgerd.event_loop import unless
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.ledger import now_ms
from ledgerd.log.store import Reader
from ledgerd.plans.stored import stored_checkouts
from ledgerd.run.services import Obstacle, Services
from ledgerd.study.draft import Draft, frozen_bytes
from ledgerd.workspaces.setup.building import Builder, Built
from ledgerd.workspaces.setup.recipes import Recipe, Recipes
from ledgerd.workspaces.start import StartingStates
from ledgerd_contracts.codes import Isolation, Reason
from ledgerd_contracts.entries import SetUp


async def prepare_starts(
    services: Services,
    environment: RunEnvironment,
    plan: PlanState,
    draft: Draft,
    runs_code: bool,
    tell: Callable[[str], None],
    only_first: bool = False,  # For a probe, outside any run.
) -> StartingStates | Obstacle:
    """`runs_code` must be false unless the environment is the one that was signed for."""
    is_prepared = draft.settings.setup or (runs_code and environment.backend.runs_images)
    if not is_prepared and not any(case.checkout for case in draft.cases):
        return StartingStates(draft, {}, [])

    def unpack() -> StartingStates:
        with closing(Reader(services.home.database)) as reader:
            reader.withheld = services.ledger.state.withheld
            repositories = stored_checkouts(reader, plan.frozen, draft, environment.cache)
        recipes = Recipes.of_study(draft.settings, services.config, environment.name)
        return StartingStates(draft, repositories, recipes.for_cases(draft.cases, repositories) if runs_code else [])

    def stop() -> Reason | None:
        if only_first:
            return lacks_authority(plan, now_ms(), Isolation.SANDBOX)
        return (plan.run and plan.run.stop) or withdrawn(plan, now_ms())

    tell("preparing")
    await services.ledger.durable()
    try:
        starts = await asyncio.to_thread(unpack)
    except (OSError, DamagedBlob, ProgramProblem, BadInput) as error:
        return Reason.SETUP_FAILED, f"Cause: {str(error).rstrip('.')}."
    builder = Builder(environment, services.config, draft.contents)
    needed = filter(None, starts.recipes[: 1 if only_first else None])
    distinct = {each.image: each for recipe in needed for each in recipe.with_verifier()}
    for number, recipe in enumerate(distinct.values(), 1):
        tell(f"set-up {number} of {len(distinct)}")
        pinned = plan.image_ids.get(services.ledger.blob(frozen_bytes(recipe.facts)).digest)
        if isinstance(built := await unless(stop, builder.build(recipe, pinned)), Reason):
            return built, ""
        report = report_of(environment, recipe, built)
        if not only_first:
            record_setup(services, plan, report)
        if report.problem:
            return Reason.SETUP_FAILED, report.problem
    return starts


class SetUpReport(Struct, frozen=True):
    """What the log needs of one set-up. A cluster's workers send these."""

    sandbox: str
    facts: bytes | None  # None for a mere checkout, which is not logged.
    built: Built
    problem: str  # With the end of its output.


def report_of(environment: RunEnvironment, recipe: Recipe, built: Built) -> SetUpReport:
    facts = frozen_bytes(recipe.facts) if recipe.setup or recipe.source else None
    return SetUpReport(environment.name, facts, built, built.problem and built.explained(recipe))


def record_setup(services: Services, plan: PlanState, report: SetUpReport) -> None:
    ledger, built = services.ledger, report.built
    if report.facts is not None:
        name, output = ledger.put(report.facts), ledger.put(services.gateway.scrubber.answer(built.output.encode()))
        outcome = (built.cached, not built.problem, built.duration_ms)
        set_up = SetUp(plan.digest, report.sandbox, name, *outcome, output, built.image_id)
        ledger.record(runs.record_setup, plan, set_up)
