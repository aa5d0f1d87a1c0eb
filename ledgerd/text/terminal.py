"""Text on its way to a terminal. Whatever users or models wrote must not act on it."""

import re
import sys

# Control codes other than tab and newline, and the marks that reorder text.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Colours and styles, with the two codes that programs put beside them: erase the line, and the plain character set.
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m|\x1b\[[012]?K|\x1b\(B|\r(?=\n)")


def without_colour(text: str) -> str:
    """A program's output as it was meant to be read. Any other code is left for `inert`."""
    return _COLOUR.sub("", text)


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def inert_json(text: str) -> str:
    """The same JSON value. The encoder has escaped the codes below a space already."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def tell(text: str) -> None:
    """Progress, warnings and errors, which stay out of the result on stdout."""
    print(inert(text), file=sys.stderr, flush=True)


def quoted(text: str) -> str:
    """Set off from our own lines, so that a model's or a program's words cannot pass for them."""
    return "\n".join(f"  | {line}".rstrip() for line in text.split("\n"))
