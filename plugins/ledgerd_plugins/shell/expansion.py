"""Expands words into values, as far as that is possible without running anything."""

import re
from collections.abc import Callable

from .findings import (
    ANYTHING,
    HARMLESS,
    NAME,
    NAMES,
    PROCESS_PIPE,
    UNROLLED_ITEMS_MAX,
    UNSEEN,
    Budget,
    Findings,
    may_be_option,
)
from .scope import Scope, judge_assignment, judge_subscripts
from .syntax.words import Computation, Literal, Parameter, Part, Script, Substitution, Word

_ALL_ARGUMENTS = (Literal("", quoted=True), Parameter("@", quoted=True))
_GLOB = re.compile(r"[*?]|\[[^\[\]]+\]")
_FIELD_SEPARATOR = re.compile(r"[ \t\n]+")
_ALTERNATIVES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_SEQUENCE = re.compile(r"\{[^{}.]++\.\.[^{}]++\}")
_RANGE = re.compile(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}")
_DEFAULT_ASSIGNMENT = re.compile(r"(\w+):?=")
_ARITHMETIC_NAME = re.compile(r"[A-Za-z_]\w*")


class Expansion:
    """Expands the words of one command, and collects in `findings` what their substitutions do."""

    def __init__(self, scope: Scope, budget: Budget, run: Callable[[Script], Findings]) -> None:
        self._scope = scope
        self._budget = budget
        self._run = run
        self.findings = HARMLESS
        # What the latest substitution prints, for `< <(...)`.
        self.piped = ANYTHING

    def text(self, word: Word) -> str:
        """The single value of an assignment, a here-document or the target of a redirection."""
        return "".join(self._value(part) for part in word)

    def fields(self, word: Word) -> list[str]:
        """The arguments that a word becomes."""
        if word == _ALL_ARGUMENTS and (arguments := self._scope.arguments()) is not None:
            self._budget.spend(steps=len(arguments))
            return list(arguments)
        unquoted = "".join(part.text if isinstance(part, Literal) and not part.quoted else "_" for part in word)
        braces = unquoted.partition("{")[2].rpartition("}")[0]
        if "," not in braces and not _SEQUENCE.search(unquoted):
            return self._split(word)
        if len(word) == 1 and (choices := _brace_choices(unquoted)):
            with self._budget.deeper():
                return [field for choice in choices for field in self.fields((Literal(choice, quoted=False),))]
        prefix = self.text(word).partition("{")[0]
        if prefix and not may_be_option(prefix):
            return [prefix + NAMES]
        return [NAMES] if _RANGE.fullmatch(unquoted) else [ANYTHING, ANYTHING]

    def _split(self, word: Word) -> list[str]:
        fields: list[str] = []
        pieces: list[str] = []
        is_open_ended = False
        for part in word:
            value = self._value(part)
            if part.quoted:
                pieces.append(value)
                is_open_ended |= _is_list(part)
                continue
            is_open_ended |= ANYTHING in value
            for index, piece in enumerate(_FIELD_SEPARATOR.split(value)):
                self._budget.spend()
                if index and pieces:
                    fields.append("".join(pieces))
                    pieces = []
                if piece:
                    pieces.append(_GLOB.sub(NAMES, piece))
        if pieces:
            fields.append("".join(pieces))
        # The extra value stands for the further arguments that splitting may give.
        return [*fields, ANYTHING] if is_open_ended else fields

    def _value(self, part: Part) -> str:
        match part:
            case Literal():
                value = part.text
            case Parameter():
                value = self._scope.value(part.name)
            case Substitution():
                findings = self._run(part.script)
                self.findings += findings
                self.piped = findings.output
                value = PROCESS_PIPE if part.is_process else findings.output.rstrip("\n")
            case Computation():
                value = self._computed(part)
        self._budget.spend(characters=len(value))
        return value

    def _computed(self, computation: Computation) -> str:
        with self._budget.deeper():
            text = self.text(computation.parts)
        self.findings += judge_subscripts(text)
        if computation.is_arithmetic:
            if any(operator in text for operator in ("=", "++", "--")):
                self._scope.forget(*_ARITHMETIC_NAME.findall(text))
            return NAME
        if assignment := _DEFAULT_ASSIGNMENT.match(text):
            self._scope.forget(assignment[1])
            self.findings += judge_assignment(assignment[1], ANYTHING)
        # Prompt expansion runs the substitutions in the variable's value.
        self.findings += UNSEEN.when(text.endswith("@P"))
        return ANYTHING


def _is_list(part: Part) -> bool:
    """Whether it gives several arguments even in quotes, as "$@" and "${array[@]}" do."""
    if isinstance(part, Computation):
        return any(_is_list(inner) or (isinstance(inner, Literal) and "@" in inner.text) for inner in part.parts)
    return isinstance(part, Parameter) and part.name == "@"


def _brace_choices(text: str) -> list[str]:
    if match := _ALTERNATIVES.search(text):
        choices = match[1].split(",")
    elif match := _RANGE.search(text):
        choices = [str(number) for number in range(int(match[1]), int(match[2]) + 1)[: UNROLLED_ITEMS_MAX + 1]]
    else:
        return []
    if len(choices) > UNROLLED_ITEMS_MAX:
        return []
    return [text[: match.start()] + choice + text[match.end() :] for choice in choices]
