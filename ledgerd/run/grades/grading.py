"""Gives an attempt the grades that it awaits. Whatever a grader does, it costs at most that unit's grade."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import msgspec

from ledgerd.core import grades
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.log.blobs import DamagedBlob
from ledgerd.money import signed_decimal_text
from ledgerd.run.agents.changes import entries_in
from ledgerd.run.agents.premises import Premises
from ledgerd.run.grades.bench import DaemonBench, Postponed
from ledgerd.run.grades.final_workspace import FinalWorkspace
from ledgerd.run.grades.messages import Task
from ledgerd.run.grades.workers import Workers
from ledgerd.run.services import Services
from ledgerd.run.setup.preparing import Starts
from ledgerd.study.panel import Member, Panel
from ledgerd_contracts import Evidence, Grade, Outcome, entries
from ledgerd_contracts.graders import JudgeModel

MAX_REASON_CHARACTERS = 10_000


@dataclass(frozen=True)
class Grading:
    services: Services
    premises: Premises
    plan: PlanState
    starts: Starts
    panel: Panel
    workers: Workers

    async def grade(self, attempt: AttemptState) -> dict[str, Grade]:
        # Paid evidence is on disk before any grader sees it, and is read from there.
        await self.services.ledger.durable()
        given = {}
        for name in self.plan.awaited_grades(attempt):
            with suppress(Postponed):
                if name in self.panel:
                    given[name] = self._record(attempt, name, await self._grade(attempt, self.panel[name]))
        return given

    async def _grade(self, attempt: AttemptState, member: Member) -> Grade:
        case = member.cases[self.plan.case_of(attempt.unit)]
        workspace = cache(lambda: self._workspace(attempt))
        bench = DaemonBench(self.services, self.premises, self.plan, attempt, member, case, workspace)
        judge, provider = member.design.judge, member.provider
        try:
            evidence = msgspec.json.decode(self.services.ledger.reader.blob(attempt.evidence_blob or ""), type=Evidence)
            task = Task(
                plugin=member.design.plugin,
                version=member.design.version,
                options=msgspec.to_builtins(member.grader.options),
                case=case,
                evidence=msgspec.structs.replace(evidence, delivery={}),  # It would give the arm away.
                judge=JudgeModel(provider.api, judge.model, member.settings.max_input_bytes)
                if judge and provider
                else None,
            )
            return await self.workers.grade(task, bench.serve, member.timeout_s)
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
        ledger.record(grades.grade, self.plan, attempt, graded)
        return msgspec.structs.replace(grade, reason=reason.decode(errors="ignore"))
