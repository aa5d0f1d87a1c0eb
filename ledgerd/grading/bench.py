"""A Bench for a grader that runs in the caller's own thread, with no daemon: to audit, check or mine."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from ledgerd.environments.instance import unless
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd_contracts import Answer, Job, JobResult, ModelRequest, Output
from ledgerd_contracts.codes import Reason

ResultT = TypeVar("ResultT")


class Skipped(Exception):
    """It needs what this Bench does not have."""


class Stopped(Exception):
    pass


def run_until(is_stopped: Callable[[], bool], work: Coroutine[Any, Any, ResultT]) -> ResultT:
    result = asyncio.run(unless(lambda: Reason.CANCELLED if is_stopped() else None, work))
    if isinstance(result, Reason):
        raise Stopped
    return result


@dataclass
class LocalBench:
    workspace: FinalWorkspace
    jobs: Jobs | None
    is_stopped: Callable[[], bool] = lambda: False
    judge: None = None

    def paths(self) -> list[str]:
        return self.workspace.paths()

    def read(self, path: str) -> bytes | None:
        return self.workspace.read(path)

    def ask(self, request: ModelRequest) -> Answer:
        raise Skipped("it asks a model")

    def run(self, argv: list[str], stdin: bytes = b"") -> Output:
        return self.run_job(Job(argv, stdin)).output

    def run_job(self, job: Job) -> JobResult:
        if self.jobs is None:
            raise Skipped("it runs the study's code, which needs --run-study-code")
        return run_until(self.is_stopped, self.jobs.run(self.workspace, job))
