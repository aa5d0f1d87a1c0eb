"""Grades stored evidence. Whatever a grader does, it costs at most that unit's grade."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any

import msgspec

from ledgerd.core import attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.log.ledger import Ledger
from ledgerd.study.trial import Trial
from ledgerd_contracts import Case, Evidence, Grade, Grader, Outcome

GRADER_TIMEOUT_S = 60
MAX_REASON_CHARACTERS = 10_000


async def grade_attempt(
    ledger: Ledger, trial: Trial, plan: PlanState, attempt: AttemptState, case: Case, evidence: Evidence
) -> None:
    # Paid evidence is on disk before any grader gets the chance to bring the process down.
    await ledger.durable()
    for name, grader in trial.graders.items():
        if name not in attempt.grades:
            record_grade(ledger, plan, attempt, name, await _grade(grader, case, evidence))


def record_grade(ledger: Ledger, plan: PlanState, attempt: AttemptState, grader: str, grade: Grade) -> None:
    reason = grade.reason[:MAX_REASON_CHARACTERS].encode(errors="replace")
    ledger.record(attempts.grade, plan, attempt, grader, grade.outcome, ledger.put(reason) if reason else None)


async def _grade(grader: Grader[Any], case: Case, evidence: Evidence) -> Grade:
    result: Future[Grade] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(msgspec.convert(msgspec.to_builtins(grader.grade(case, evidence)), Grade))
        except BaseException as error:
            result.set_result(Grade(Outcome.ERROR, f"The grader failed: {error!r}"))

    # A thread of its own: one from a pool would keep the daemon from exiting if the grader never returned.
    threading.Thread(target=work, daemon=True).start()
    try:
        return await asyncio.wait_for(asyncio.wrap_future(result), GRADER_TIMEOUT_S)
    except TimeoutError:
        return Grade(Outcome.ERROR, f"The grader gave no answer within {GRADER_TIMEOUT_S} s.")
