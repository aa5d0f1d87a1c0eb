"""What a run needs of a cluster, on which all of the study's code then runs."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from ledgerd.core.state import AttemptState, PlanState
from ledgerd.plans.graders import ResolvedGrader
from ledgerd.run.preflight import PreparedRun
from ledgerd.run.services import Obstacle
from ledgerd.workspaces.final import FinalWorkspace
from ledgerd.workspaces.start import StartingStates
from ledgerd_contracts import Job, JobResult
from ledgerd_contracts.codes import Reason


class Executor(Protocol):
    """For one run. It halts the run itself when a worker's set-up or probe fails."""

    stop_detail: str
    warnings: list[str]

    async def prepare(self) -> Obstacle | None:
        """Runs the set-ups and the probe. Asked before a run reserves anything."""

    async def run(self, attempt: AttemptState, placed: asyncio.Event) -> Obstacle | None:
        """Takes a reserved attempt to its result, or gives why it is still reserved. Sets `placed` at its PREPARED."""

    async def run_job(
        self, attempt: AttemptState, grader: ResolvedGrader, workspace: FinalWorkspace, job: Job
    ) -> JobResult | Reason:
        """Gives a reason if the grade must wait for a later run. Raises OSError."""


class Executors(Protocol):
    @property
    def is_set_up(self) -> bool:
        """Whether this daemon has a cluster, and listens for its workers."""

    async def open(
        self, plan: PlanState, ready: PreparedRun, starts: StartingStates, tell: Callable[[str], None]
    ) -> Executor | Obstacle:
        """`tell` is given each step of the preparation."""
