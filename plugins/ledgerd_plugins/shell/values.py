"""Partly known text. A value is a string in which a marker stands for each part known only at run time."""

import re

ANYTHING = "\x00"
# A file name, revision or number. It is taken to be plain: never an option, never shell syntax.
NAME = "\x01"
# Any number of such names, as a glob gives.
NAMES = "\x02"

_MARKER = re.compile(f"[{ANYTHING}{NAME}{NAMES}]")


def is_literal(value: str) -> bool:
    return _MARKER.search(value) is None


def may_be_option(value: str) -> bool:
    return value.startswith(("-", ANYTHING))


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())
