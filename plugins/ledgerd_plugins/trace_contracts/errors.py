"""What can go wrong, and the paths that say where."""

import json
from collections.abc import Iterable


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
