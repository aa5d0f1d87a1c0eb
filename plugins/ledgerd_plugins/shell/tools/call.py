"""One run of a program, as a rule sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..findings import Findings
from ..scope import Scope


class Shell(Protocol):
    scope: Scope

    def execute(self, argv: Sequence[str], stdin: str) -> Findings: ...

    def evaluate(self, code: str) -> Findings: ...

    def evaluate_in_child(self, code: str, arguments: Sequence[str], stdin: str) -> Findings: ...


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: tuple[str, ...]
    stdin: str
    shell: Shell

    def run(self, argv: Sequence[str], stdin: str | None = None) -> Findings:
        """Judge a program that this one starts."""
        with self.shell.scope.branch():
            return self.shell.execute(argv, self.stdin if stdin is None else stdin)

    def run_code(self, code: str, arguments: Sequence[str] = ()) -> Findings:
        """Judge text that this program gives to a shell."""
        return self.shell.evaluate_in_child(code, arguments, self.stdin)


Rule = Callable[[Call], Findings]


def each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


def always(findings: Findings) -> Rule:
    return lambda _call: findings
