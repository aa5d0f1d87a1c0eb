"""Prompt templates: `{{column}}` is replaced once, and what it brings in is never expanded."""

import re

import msgspec

from ledgerd_contracts import Case

_VARIABLE = re.compile(r"\{\{\s*(\w[\w .-]{0,100}?)\s*\}\}")
_SYNONYMS = {"input": "prompt", "target": "expected"}


def column_name(written: str) -> str:
    name = " ".join(written.split()).lower()
    return _SYNONYMS.get(name, name)


def variables(template: str | None) -> list[str]:
    """The columns that the agent is shown."""
    return ["prompt"] if template is None else [column_name(name) for name in _VARIABLE.findall(template)]


def render(template: str | None, case: Case) -> str:
    if template is None:
        return as_text(case.columns["prompt"])
    return _VARIABLE.sub(lambda match: as_text(case.columns[column_name(match[1])]), template)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()


def prompt_for(template: str | None, inlined: str, case: Case) -> str:
    return "\n\n".join(filter(None, [inlined, render(template, case)]))
