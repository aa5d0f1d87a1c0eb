"""What can go wrong, the paths that say where, and the bounds on a document that all recursion over one relies on."""

import json
from collections.abc import Iterable, Mapping

CHARACTERS_MAX = 1_000_000
VALUES_MAX = 50_000
DEPTH_MAX = 64
RULES_MAX = 1_000

TOO_DEEP = f"a contract nests at most {DEPTH_MAX} levels deep"
TOO_LONG = f"a contract holds at most {CHARACTERS_MAX:,} characters"


class ContractError(ValueError):
    """The document is invalid. `path` is empty for the document as a whole; `line` is known only for text."""

    def __init__(self, message: str, path: str = "", line: int | None = None) -> None:
        place = ", ".join(filter(None, [path, f"line {line}" if line else ""]))
        super().__init__(f"{place}: {message}" if place else message)
        self.message = message
        self.path = path
        self.line = line


class TraceError(ValueError):
    """The spans, or the OTLP document that holds them, have the wrong shape."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(f"{path}: {message}" if path else message)
        self.path = path


class PredicateRaised(Exception):
    """A custom predicate raised. Only the exception's type is kept, since its text may quote an argument."""

    def __init__(self, name: str, error: Exception, span_id: str | None) -> None:
        super().__init__(f"the custom predicate {name} raised {type(error).__name__}")
        self.span_id = span_id


def path_of(steps: Iterable[object]) -> str:
    """Keys and indices as text, such as `rules[0].p.attr["a.b"]`."""
    return "".join(map(_step_text, steps)).removeprefix(".")


def _step_text(step: object) -> str:
    if not isinstance(step, str):
        return f"[{step}]"
    return f".{step}" if step.removeprefix("$").isidentifier() else f"[{json.dumps(step)}]"


def require_within_limits(document: object) -> None:
    """Also stops at a Python value that contains itself, which is infinitely deep."""
    values = characters = 0

    def visit(value: object, steps: tuple[object, ...]) -> None:
        nonlocal values, characters
        values += 1
        characters += sum(len(text) for text in (value, *steps[-1:]) if isinstance(text, str))
        if values > VALUES_MAX:
            raise ContractError(f"a contract holds at most {VALUES_MAX:,} values")
        if characters > CHARACTERS_MAX:
            raise ContractError(TOO_LONG)
        if not isinstance(value, Mapping | list | tuple):
            return
        if len(steps) >= DEPTH_MAX:
            raise ContractError(TOO_DEEP, path_of(steps))
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            visit(item, (*steps, step))

    visit(document, ())
