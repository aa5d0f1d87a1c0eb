"""The result of judging a trace."""

import hashlib
import json
from collections.abc import Iterable
from enum import StrEnum

import msgspec

# Raise this whenever the same contract and spans could get another verdict.
CHECKER_VERSION = "1"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"


class Cause(StrEnum):
    """Why a rule did not pass."""

    BROKEN = "broken"
    MISSING_EVIDENCE = "missing-evidence"
    POSSIBLE_ACTION = "possible-action"
    INCOMPLETE_TRACE = "incomplete-trace"
    NO_SINGLE_SCOPE = "no-single-scope"
    PREDICATE_RAISED = "predicate-raised"


class Violation(msgspec.Struct, frozen=True):
    rule: str
    span_id: str | None
    reason: str
    cause: Cause


class Verdict(msgspec.Struct, frozen=True):
    name: str
    status: Status
    score: float
    rules: dict[str, Status]
    violations: list[Violation]
    assumptions: list[str]
    checker_version: str
    digest: str


class CombinedVerdict(msgspec.Struct, frozen=True):
    status: Status
    score: float
    verdicts: list[Verdict]
    checker_version: str
    digest: str


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index, default=Status.PASS)


def digest_of(*findings: object) -> str:
    # The standard encoder, since it can escape half a surrogate pair in a label or span id.
    text = json.dumps(msgspec.to_builtins([CHECKER_VERSION, *findings]), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
