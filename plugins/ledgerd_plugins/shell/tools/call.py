"""One run of a program, as a rule sees it, and the options among its arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..findings import ANYTHING, UNKNOWN, Findings, is_literal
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


@dataclass(slots=True)
class Options:
    given: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    # An argument may be an option that is not in `given`.
    is_uncertain: bool = False

    @property
    def doubt(self) -> Findings:
        return UNKNOWN.when(self.is_uncertain)

    def has(self, names: str) -> bool:
        """Whether one is spelt out. Use this for options that make a program safer."""
        return bool(self.values(names))

    def may_have(self, names: str) -> bool:
        """Whether one is given, even abbreviated. Use this for options that make a program write."""
        wanted = names.split()
        return any(
            name == option or (option.startswith("--") and name.startswith(option))
            for option, _ in self.given
            for name in wanted
        )

    def values(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for option, value in self.given if option in wanted]

    def are_among(self, names: str) -> bool:
        allowed = names.split()
        return not self.is_uncertain and all(option in allowed for option, _ in self.given)


def parse_options(arguments: Sequence[str], valued: str = "", *, attached: str = "", ordered: bool = False) -> Options:
    """`valued` options take a value, `attached` ones only in the same word. If `ordered`, an operand ends options."""
    options = Options()
    takes_value, takes_attached = valued.split(), attached.split()
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            options.operands += remaining
        elif argument.startswith("--"):
            name, equals, value = argument.partition("=")
            if name in takes_value:
                value = value if equals else next(remaining, "")
            elif not is_literal(name) or any(full.startswith(name) for full in takes_value):
                # An abbreviation may or may not consume the next argument.
                options.is_uncertain |= name not in takes_attached
            options.given.append((name, value))
        elif argument.startswith("-") and argument != "-":
            # Each letter is kept once, so that a huge cluster costs no more than a short one.
            for letter in dict.fromkeys(argument[1:]):
                name = f"-{letter}"
                if name in takes_value or name in takes_attached:
                    value = argument[1:].partition(letter)[2]
                    options.given.append((name, value or (next(remaining, "") if name in takes_value else "")))
                    break
                options.is_uncertain |= not is_literal(letter)
                options.given.append((name, ""))
        else:
            options.is_uncertain |= argument.startswith(ANYTHING)
            options.operands.append(argument)
            if ordered:
                options.operands += remaining
    return options
