"""The public result, and the entry point that never raises."""

from dataclasses import dataclass
from enum import StrEnum

from .findings import COMMAND_CHARACTERS_MAX, GIT_ACTIONS, UNSEEN, Budget, Findings, is_literal
from .scope import Scope
from .walker import Walker


class Effect(StrEnum):
    READ_ONLY = "read-only"
    MUTATES = "mutates"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Classification:
    effect: Effect
    reads: bool
    searches: bool
    writes: bool
    git_may_hide: bool
    _git_counts: tuple[int, ...]

    @property
    def git_counts(self) -> dict[str, int]:
        """How often each of commit, push and tag is performed. All three keys are present."""
        return dict(zip(GIT_ACTIONS, self._git_counts, strict=True))

    @property
    def git(self) -> list[str]:
        """The git actions performed, each once, in alphabetical order."""
        return [action for action, count in self.git_counts.items() if count]


def classify(command: str) -> Classification:
    """Judge a bash command. Calls share no state, so any number of threads may make them."""
    try:
        findings = examine(command)
    except Exception:
        # A fault here must not fail a grade, and "unknown" is never a false assurance.
        findings = UNSEEN
    return Classification(
        _effect(findings), findings.reads, findings.searches, findings.writes, findings.git_may_hide, findings.git
    )


def examine(command: str) -> Findings:
    if len(command) > COMMAND_CHARACTERS_MAX or not is_literal(command):
        return UNSEEN
    return Walker(Budget(), Scope()).evaluate(command)


def _effect(findings: Findings) -> Effect:
    if findings.mutates:
        return Effect.MUTATES
    return Effect.UNKNOWN if findings.unknown else Effect.READ_ONLY
