"""A run's first step: unpacks its repositories, and runs and logs the set-ups that its cases need."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from ledgerd.core import runs
from ledgerd.core.authority import withdrawn
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.ledger import now_ms
from ledgerd.log.store import Reader
from ledgerd.programs import ProgramProblem
from ledgerd.repositories.cache import Repositories
from ledgerd.run.agents.layout import Start
from ledgerd.run.agents.premises import Premises
from ledgerd.run.readiness import Obstacle
from ledgerd.run.services import Services
from ledgerd.run.setup.building import Builder
from ledgerd.run.setup.recipes import Recipe, Recipes
from ledgerd.run.supervision import unless
from ledgerd.study.draft import Draft, frozen_bytes
from ledgerd.study.freezing import stored_checkouts
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.entries import SetUp


@dataclass(frozen=True)
class Starts:
    draft: Draft
    repositories: Repositories
    recipes: list[Recipe | None]  # By case. Empty if nothing will run in a workspace.

    def of(self, plan: PlanState, unit: int) -> Start:
        index, treatments = plan.case_of(unit), self.draft.treatments
        case, recipe = self.draft.cases[index], self.recipes[index] if self.recipes else None
        git = self.repositories[case.checkout.commit] if case.checkout else None
        return Start(case, treatments[unit % len(treatments)], self.draft.contents, git, recipe)


async def prepare_starts(
    services: Services, premises: Premises, plan: PlanState, draft: Draft, runs_code: bool, tell: Callable[[str], None]
) -> Starts | Obstacle:
    """`runs_code` must be false unless the premises are those that were signed for."""
    if not draft.settings.setup and not any(case.checkout for case in draft.cases):
        return Starts(draft, {}, [])

    def unpack() -> Starts:
        with closing(Reader(services.home.database)) as reader:
            reader.withheld = services.ledger.state.withheld
            repositories = stored_checkouts(reader, plan.frozen, draft, premises.cache)
        recipes = Recipes.of_study(draft.settings, services.config, premises.name)
        return Starts(draft, repositories, recipes.for_cases(draft.cases, repositories) if runs_code else [])

    def stop() -> Reason | None:
        return (plan.run and plan.run.stop) or withdrawn(plan, now_ms())

    tell("preparing")
    await services.ledger.durable()
    try:
        starts = await asyncio.to_thread(unpack)
    except (OSError, DamagedBlob, ProgramProblem, BadInput) as error:
        return Reason.SETUP_FAILED, f"Cause: {str(error).rstrip('.')}."
    builder, ledger = Builder(premises, services.config, draft.contents), services.ledger
    distinct = {recipe.image: recipe for recipe in starts.recipes if recipe}
    for number, recipe in enumerate(distinct.values(), 1):
        tell(f"set-up {number} of {len(distinct)}")
        if isinstance(built := await unless(stop, builder.build(recipe)), Reason):
            return built, ""
        if recipe.setup:
            name, output = ledger.put(frozen_bytes(recipe.facts)), ledger.put(built.output.encode())
            set_up = SetUp(plan.digest, premises.name, name, built.cached, not built.problem, built.duration_ms, output)
            ledger.record(runs.record_setup, plan, set_up)
        if built.problem:
            return Reason.SETUP_FAILED, built.explained(recipe)
    return starts
