"""Where a run's attempts go, if not in the daemon's own process."""

import asyncio
from typing import Protocol

from ledgerd.core.state import AttemptState, PlanState
from ledgerd.run.agents.layout import Start
from ledgerd.run.readiness import Obstacle
from ledgerd.study.trial import Trial


class Executor(Protocol):
    async def obstacle(self, plan: PlanState) -> Obstacle | None:
        """Asked before a run reserves anything."""

    async def run(
        self, trial: Trial, plan: PlanState, attempt: AttemptState, start: Start, placed: asyncio.Event
    ) -> Obstacle | None:
        """Takes a reserved attempt to its result, or gives why it is still reserved. Sets `placed` at its PREPARED."""
