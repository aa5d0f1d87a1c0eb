"""What every grader must do. It runs in the daemon's own grading workers."""

import asyncio
import os
from functools import partial

import msgspec

from ledgerd.config import Config, Toolchain
from ledgerd.conformance.checks import Check
from ledgerd.environments.selection import RunEnvironment, confined, unconfined
from ledgerd.grading import worker
from ledgerd.grading.bench import serve
from ledgerd.grading.pool import Serve, Workers
from ledgerd.home import Home
from ledgerd.registry import Registry, described
from ledgerd.study.draft import Treatment
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import (
    Answer,
    Case,
    Evidence,
    Grade,
    GraderClass,
    JudgeModel,
    Outcome,
    SetupError,
    Span,
    Stop,
    Unavailable,
)
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.files import FileChange, WorkspaceChanges

PROCESSES = 3  # Each has its own hash seed,
REPEATS = 4  # and may keep state between grades.
REPEATS_IN_A_SANDBOX = 2  # Each grade there starts several programs.
LENIENT_JUDGE = Answer('{"reason": "It is fine.", "verdict": "pass"}', stop=Stop.FINISHED)

_ROOT = Span("attempt", None, "attempt", "AGENT", "ok", 0, 3)
_CALL = Span("call", "attempt", "Bash", "TOOL", "ok", 1, 2, "Bash", {"command": "ls"}, output="answer.txt")
_WORKED = WorkspaceChanges((FileChange("answer.txt", "created"),))

EMPTY = [Evidence(), Evidence(" \n", spans=(_ROOT,), workspace=WorkspaceChanges())]
ANSWERS = ("42", "The answer is 42, as far as I can tell from these words.", "No idea.", '{"answer": 42}')
VARIED = [Evidence(text, (text,), spans=(_ROOT, _CALL), workspace=_WORKED) for text in ANSWERS]


def _served(grader: GraderClass, evidence: Evidence, environment: RunEnvironment) -> Serve:
    case, files = Case("only", {}), [Entry("answer.txt", data=evidence.final_text.encode())]
    workspace = FinalWorkspace(StartingState(case, Treatment(), {}), files * (evidence.workspace == _WORKED))
    run = partial(Jobs(environment, Toolchain(), case, {}, 60).run, workspace) if grader.runs_study_code else None
    return lambda need: serve(need, lambda: workspace, run, lambda _: asyncio.sleep(0, LENIENT_JUDGE))


async def check_grader(grader: GraderClass, registry: Registry) -> list[Check]:
    case = Case("only", {"prompt": "What is six times seven?", "expected": "42", **grader.example_columns})
    try:
        grader(msgspec.convert(grader.example_options, grader.options_type)).check(case)
    except (SetupError, ValueError) as error:
        return [Check("grader", "example", "failed", f"it refuses its `example_options` or `example_columns`: {error}")]
    except Exception as error:
        return [Check("grader", "example", "failed", f"it crashed while checking a case: {described(error)}")]
    home = Home.from_environment()
    environment = confined(home, Config(), registry) if grader.runs_study_code else unconfined(home, Config())
    if isinstance(environment, Unavailable):
        return [Check("grader", "example", "skipped", f"it needs a sandbox. {environment.fix}")]
    judge = JudgeModel("openai", "conformance-model", 32_000) if grader.uses_model else None
    rounds: list[list[Grade]] = []
    for _ in range(PROCESSES if grader.deterministic else 1):
        async with Workers(os.environ) as workers:
            for _ in range(REPEATS_IN_A_SANDBOX if grader.runs_study_code else REPEATS):
                rounds.append([])
                for evidence in (*EMPTY, *VARIED):
                    task = worker.Task(grader.name, grader.version, dict(grader.example_options), case, evidence, judge)
                    rounds[-1].append(await workers.grade(task, _served(grader, evidence, environment), 60))
    return _findings(grader, rounds)


def _findings(grader: GraderClass, rounds: list[list[Grade]]) -> list[Check]:
    def finding(name: str, problem: str | None, promise: str) -> Check:
        return Check("grader", name, "failed" if problem else "ok", problem or promise)

    error = next((each.reason for each in rounds[0][len(EMPTY) :] if each.outcome is Outcome.ERROR), None)
    passed = any(each.outcome is Outcome.PASS for grades in rounds for each in grades[: len(EMPTY)])
    varies = (
        len(
            {msgspec.json.encode([(each.outcome, each.scores) for each in grades], order="sorted") for grades in rounds}
        )
        > 1
    )
    return [
        finding("example", error, "it grades ordinary evidence without an error"),
        finding(
            "deterministic",
            "the same evidence got other grades" if varies else None,
            "the same evidence gets the same grade",
        )
        if grader.deterministic
        else Check("grader", "deterministic", "not-applicable", "it says that it is not"),
        finding(
            "empty-evidence",
            "it passed an agent that said and did nothing" if passed else None,
            "empty evidence does not pass",
        ),
    ]
