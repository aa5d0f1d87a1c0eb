"""A grader's Bench: what answers a worker's needs, and one for `check`, `mine` and `verify`, which use no worker."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from ledgerd import event_loop
from ledgerd.event_loop import unless
from ledgerd.grading.worker import Ask, ListPaths, Need, Read, Run, examine
from ledgerd.text.figures import signed_decimal_text
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd_contracts import Answer, Case, Evidence, Grade, Grader, Job, JobResult, ModelRequest, Output
from ledgerd_contracts.codes import Reason

ResultT = TypeVar("ResultT")


class Skipped(BaseException):
    """It needs what this Bench does not have. It is no Exception, which would count as the grader's fault."""


class Stopped(BaseException):
    pass


def run_until(is_stopped: Callable[[], bool], work: Coroutine[Any, Any, ResultT]) -> ResultT:
    result = event_loop.run(unless(lambda: Reason.CANCELLED if is_stopped() else None, work))
    if isinstance(result, Reason):
        raise Stopped
    return result


@dataclass
class LocalBench:
    workspace: FinalWorkspace
    jobs: Jobs | None
    is_stopped: Callable[[], bool] = lambda: False
    judge: None = None
    dialects: tuple[()] = ()

    def grade(self, grader: Grader[Any], case: Case, evidence: Evidence) -> Grade:
        return examine(lambda: grader, case, evidence, self)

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


async def serve(
    need: Need,
    workspace: Callable[[], FinalWorkspace],
    run: Callable[[Job], Awaitable[JobResult]] | None,
    ask: Callable[[ModelRequest], Awaitable[Answer]] | None,
) -> object:
    match need:
        case ListPaths():
            return await asyncio.to_thread(workspace().paths)
        case Read():
            data = await asyncio.to_thread(workspace().read, need.path)
            return [] if data is None else [data]
        case Run() if run:
            return await run(need.job)
        case Ask() if ask:
            return await ask(need.request)
        case Ask():
            raise OSError("the grader asked a model without declaring `uses_model`")
    raise OSError("the grader ran a program without declaring `runs_study_code`")


def logged_scores(grade: Grade) -> dict[str, str]:
    return {name: signed_decimal_text(value) for name, value in grade.scores.items()}
