"""From JSON or TOML text to a document."""

import json
import re
import tomllib
from typing import Any, cast

from ledgerd_contracts.syntax_hints import json_slip, toml_slip
from ledgerd_plugins.trace_contracts.errors import (
    CHARACTERS_MAX,
    DEPTH_MAX,
    TOO_DEEP,
    TOO_LONG,
    ContractError,
    path_of,
    require_within_limits,
)
from ledgerd_plugins.trace_contracts.nodes import Node
from ledgerd_plugins.trace_contracts.values import read_integer

_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*+")(?P<colon>\s*+:)?|[{}\[\],]|NaN|Infinity')
_TOML_LINE = re.compile(r"\(at line (\d+), column \d+\)\Z")
# The closing quotes are optional so that an unclosed string is scanned only once.
_TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]|\\.)*+"?'
    r"|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_TOML_LONG_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{DEPTH_MAX}}}")


def load(text: str, format: str | None = None) -> dict[str, Any]:
    """Decode "json" or "toml" text into a document for `parse`, `lint` or `evaluate`, which check its meaning.

    Without a format, text that starts with `{` is JSON and any other is TOML. Raises ContractError.
    """
    if len(text) > CHARACTERS_MAX:
        raise ContractError(TOO_LONG)
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    if format is None:
        format = "json" if text.lstrip().startswith("{") else "toml"
    if format not in ("json", "toml"):
        raise ContractError(f"unknown format {format!r}; use json or toml")
    try:
        document = _load_json(text) if format == "json" else _load_toml(text)
    except RecursionError:
        raise ContractError(TOO_DEEP) from None
    require_within_limits(document)
    if not isinstance(document, dict):
        Node(document).refuse_type("an object")
    # Refuses what either syntax can spell but JSON cannot hold: dates, nan, 1e999.
    return cast(dict[str, Any], Node(document).literal())


def _load_json(text: str) -> object:
    try:
        document = json.loads(text, parse_int=read_integer)
    except json.JSONDecodeError as error:
        message = f"not valid JSON: {error.msg} (column {error.colno}).{json_slip(text, error.pos)}"
        raise ContractError(message, line=error.lineno) from None
    _require_strict_json(text)
    return document


def _require_strict_json(text: str) -> None:
    """Rescan well-formed text for repeated keys and NaN. The decoder's own hooks cannot tell where they are."""
    steps: list[str | int] = []
    keys_seen: list[set[str]] = []

    def refusal(message: str, token: re.Match[str]) -> ContractError:
        return ContractError(message, path_of(steps), line=text.count("\n", 0, token.start()) + 1)

    for token in _JSON_TOKEN.finditer(text):
        if token["colon"]:
            steps[-1] = key = json.loads(token["string"])
            if key in keys_seen[-1]:
                raise refusal("this key appears twice", token)
            keys_seen[-1].add(key)
        elif token[0] in ("{", "["):
            steps.append(0 if token[0] == "[" else "")
            keys_seen.append(set())
        elif token[0] in ("}", "]"):
            steps.pop()
            keys_seen.pop()
        elif token[0] == "," and isinstance(steps[-1], int):
            steps[-1] += 1
        elif token[0] in ("NaN", "Infinity"):
            raise refusal(f"not valid JSON: {token[0]} is not a finite number", token)


def _load_toml(text: str) -> object:
    # tomllib needs memory quadratic in the parts of a dotted key, so that nesting is refused beforehand.
    if _TOML_LONG_KEY.search(_TOML_STRING_OR_COMMENT.sub("_", text)):
        raise ContractError(TOO_DEEP)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Python 3.11 gives the line only in the message, and gives none at the end of the text.
        place = _TOML_LINE.search(str(error))
        line = int(place[1]) if place else text.rstrip("\n").count("\n") + 1
        raise ContractError(f"not valid TOML: {error}.{toml_slip(text, error)}", line=line) from None
    except ValueError:
        raise ContractError("not valid TOML: an integer has too many digits") from None
