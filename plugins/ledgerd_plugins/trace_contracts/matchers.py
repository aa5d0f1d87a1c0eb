"""Tests on one string: a set of exact choices, or a pattern."""

from collections.abc import Collection, Iterable, Mapping

import re2

from ledgerd_plugins.trace_contracts.nodes import Node
from ledgerd_plugins.trace_contracts.values import compact_json

_ACTIVE_FLAGS = "ims"
_IGNORED_FLAGS = "gu"


class Choices:
    def __init__(self, choices: Iterable[str]) -> None:
        self._choices = dict.fromkeys(choices)

    def fits(self, value: object) -> bool:
        return isinstance(value, str) and value in self._choices

    def describe(self) -> str:
        quoted = ", ".join(map(compact_json, self._choices))
        return f"is {quoted}" if len(self._choices) == 1 else f"is one of {quoted}"


class Pattern:
    def __init__(self, source: str, flags: str) -> None:
        self._source = source
        self._flags = "".join(flag for flag in _ACTIVE_FLAGS if flag in flags)
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        self._compiled = re2.compile(_utf8(f"(?{self._flags}){source}" if self._flags else source), options)

    def fits(self, value: object) -> bool:
        return isinstance(value, str) and self._compiled.search(_utf8(value)) is not None

    def describe(self) -> str:
        return f"matches /{compact_json(self._source)[1:-1]}/{self._flags}"


Matcher = Choices | Pattern


def read_matcher(node: Node, vocabulary: Collection[str] | None = None) -> Matcher:
    """With a vocabulary, exact choices must come from it."""
    if isinstance(node.value, str):
        choices = [node]
    elif not isinstance(node.value, Mapping):
        node.refuse_type('a string, {"oneOf": [...]} or {"$regex": ..., "flags": ...}')
    elif "oneOf" in node.fields(optional=["oneOf", "$regex", "flags"]):
        choices = node.fields(["oneOf"])["oneOf"].items()
    else:
        return _read_pattern(node)
    return Choices(choice.string() if vocabulary is None else choice.word(vocabulary) for choice in choices)


def _read_pattern(node: Node) -> Pattern:
    fields = node.fields(["$regex", "flags"])
    source, flags = fields["$regex"].string(), fields["flags"].string()
    for flag in flags:
        if flag not in _ACTIVE_FLAGS + _IGNORED_FLAGS:
            fields["flags"].refuse(f"unknown flag {compact_json(flag)}; use i, m or s")
    try:
        pattern = Pattern(source, flags)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        advice = "Patterns use RE2 syntax, which has no look-around or back-references."
        fields["$regex"].refuse(f"not a valid pattern ({cause}). {advice}")
    return pattern


def _utf8(text: str) -> bytes:
    # JSON can spell half a surrogate pair, on which re2's own encoding raises.
    return text.encode(errors="surrogatepass")
