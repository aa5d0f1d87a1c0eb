"""Gives attempts the grades that they await. Whatever a grader does, it costs at most that unit's grade."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import msgspec

from ledgerd.config import Provider
from ledgerd.core import attempts, runs
from ledgerd.core.authority import withdrawn
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.environments.instance import unless
from ledgerd.environments.selection import RunEnvironment
from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.model_names import checked_for_model
from ledgerd.gateway.terms import Terms
from ledgerd.gateway.upstream import stored_answer
from ledgerd.grading import worker
from ledgerd.grading.pool import Workers
from ledgerd.grading.worker import Task
from ledgerd.log.blobs import DamagedBlob
from ledgerd.log.ledger import now_ms
from ledgerd.plans.graders import ResolvedGrader, ResolvedGraders
from ledgerd.run.services import Services
from ledgerd.text.figures import signed_decimal_text
from ledgerd.workspaces.changes import entries_in
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd.workspaces.start import StartingStates
from ledgerd_contracts import (
    Answer,
    Case,
    Cause,
    Evidence,
    Failure,
    Grade,
    Job,
    JobResult,
    ModelRequest,
    Outcome,
    entries,
)
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.graders import JudgeModel

MAX_REASON_CHARACTERS = 10_000


class GradePostponed(Exception):
    """The run lost its authority. The grade is still awaited, and the next run takes it up."""


@dataclass
class DaemonBench:
    services: Services
    environment: RunEnvironment
    plan: PlanState
    attempt: AttemptState
    resolved: ResolvedGrader
    case: Case
    workspace: Callable[[], FinalWorkspace]

    async def serve(self, need: worker.Need) -> object:
        match need:
            case worker.Run() if self.resolved.design.runs_study_code:
                return await self._run(need.job)
            case worker.Ask():
                return await self._ask(need.request)
            case worker.ListPaths():
                return await asyncio.to_thread(self.workspace().paths)
            case worker.Read():
                data = await asyncio.to_thread(self.workspace().read, need.path)
                return [] if data is None else [data]
        raise OSError("the grader ran a program without declaring `runs_study_code`")

    def _require_authority(self) -> None:
        if withdrawn(self.plan, now_ms()):
            raise GradePostponed

    async def _run(self, job: Job) -> JobResult:
        resolved = self.resolved
        jobs = Jobs(self.environment, resolved.toolchain, self.case, resolved.contents, resolved.timeout_s)
        result = await unless(lambda: withdrawn(self.plan, now_ms()), jobs.run(self.workspace(), job))
        if isinstance(result, Reason):
            raise GradePostponed
        return result

    async def _ask(self, request: ModelRequest) -> Answer:
        name, judge, provider = self.resolved.design.name, self.resolved.design.judge, self.resolved.provider
        if judge is None or provider is None:
            raise OSError("the grader asked a model without declaring `uses_model`")
        if self.attempt.judgements[name].is_paid:
            return self._paid_answer(request, self.attempt.judgements[name].answer_blob, judge.model, provider)
        self._require_authority()
        terms = Terms(provider, judge.bound.output_tokens, None, None, judge.max_requests - 1, provider.timeout_s)
        session = self.services.gateway.open(self.plan, self.attempt, terms, name)
        # Unstreamed, so that the stored body can be read again as it is.
        answer = await session.ask(ModelRequest(request.api, request.body | {"stream": False}))
        await self.services.ledger.durable()
        if answer.failure and answer.failure.cause is Cause.KEY_REJECTED:
            self.services.ledger.record(runs.halt, self.plan, Reason.KEY_REJECTED)
        return answer

    def _paid_answer(self, request: ModelRequest, blob: str | None, model: str, provider: Provider) -> Answer:
        """The daemon died between the judge's request and its grade. It is never sent again by itself."""
        if blob is None:
            return Answer(failure=Failure(Cause.ANSWER_LOST, "its request was sent, and may have been billed"))
        answer = stored_answer(DIALECTS[request.api], self.services.ledger.reader.blob(blob))
        return checked_for_model(answer, model, provider)


@dataclass(frozen=True)
class Grading:
    services: Services
    environment: RunEnvironment
    plan: PlanState
    starts: StartingStates
    graders: ResolvedGraders
    workers: Workers

    async def grade(self, attempt: AttemptState) -> dict[str, Grade]:
        # Paid evidence is on disk before any grader sees it, and is read from there.
        await self.services.ledger.durable()
        given = {}
        for name in self.plan.awaited_grades(attempt):
            with suppress(GradePostponed):
                if name in self.graders:
                    given[name] = self._record(attempt, name, await self._grade(attempt, self.graders[name]))
        return given

    async def _grade(self, attempt: AttemptState, resolved: ResolvedGrader) -> Grade:
        case = resolved.cases[self.plan.case_of(attempt.unit)]
        workspace = cache(lambda: self._workspace(attempt))
        bench = DaemonBench(self.services, self.environment, self.plan, attempt, resolved, case, workspace)
        judge, provider = resolved.design.judge, resolved.provider
        try:
            evidence = msgspec.json.decode(self.services.ledger.reader.blob(attempt.evidence_blob or ""), type=Evidence)
            task = Task(
                plugin=resolved.design.plugin,
                version=resolved.design.version,
                options=msgspec.to_builtins(resolved.grader.options),
                case=case,
                evidence=msgspec.structs.replace(evidence, delivery={}),  # It would give the arm away.
                judge=JudgeModel(provider.api, judge.model, resolved.settings.max_input_bytes)
                if judge and provider
                else None,
            )
            return await self.workers.grade(task, bench.serve, resolved.timeout_s)
        except (DamagedBlob, RecursionError) as error:
            return Grade(Outcome.ERROR, f"It could not be graded: {error}")

    def _workspace(self, attempt: AttemptState) -> FinalWorkspace:
        archive = self.services.ledger.reader.blob(attempt.workspace_blob) if attempt.workspace_blob else b""
        return FinalWorkspace(self.starts.of(self.plan, attempt.unit), entries_in(archive))

    def _record(self, attempt: AttemptState, grader: str, grade: Grade) -> Grade:
        """Gives it as it was stored."""
        ledger = self.services.ledger
        reason = self.services.gateway.scrubber.answer(grade.reason.encode())[:MAX_REASON_CHARACTERS]
        scores = {name: signed_decimal_text(value) for name, value in grade.scores.items()}
        reason_blob = ledger.put(reason.decode(errors="ignore").encode()) if reason else None
        graded = entries.Graded(self.plan.digest, attempt.number, grader, grade.outcome, reason_blob, scores)
        ledger.record(attempts.grade, self.plan, attempt, graded)
        return msgspec.structs.replace(grade, reason=reason.decode(errors="ignore"))


class Regrading:
    stop_detail = ""

    def __init__(self, grading: Grading, concurrency: int) -> None:
        self._grading, self._plan, self._ledger = grading, grading.plan, grading.services.ledger
        self._concurrency = concurrency
        self._tasks: set[asyncio.Task[object]] = set()

    @property
    def in_flight(self) -> int:
        return len(self._tasks)

    async def run(self) -> None:
        refusal = None
        for attempt in self._plan.attempts:
            refusal = refusal or await self._reopen(attempt)
            if self._plan.awaited_grades(attempt):
                self._tasks.add(asyncio.create_task(self._grading.grade(attempt)))
            if self.in_flight >= self._concurrency:
                await self._finish_one()
        while self._tasks:
            await self._finish_one()
        if refusal := refusal or withdrawn(self._plan, now_ms()):
            self._ledger.record(runs.halt, self._plan, refusal)

    async def _reopen(self, attempt: AttemptState) -> Reason | None:
        for name in self._plan.regradable(attempt):
            while isinstance(decision := self._ledger.decide(attempts.reopen, self._plan, attempt, name), Reason):
                # Judges in flight will give most of their holds back.
                if not self._tasks:
                    return decision
                await self._finish_one()
        return None

    async def _finish_one(self) -> None:
        done, self._tasks = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
