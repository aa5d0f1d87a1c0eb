"""Why a hand-written JSON or TOML text does not parse. A parser says only what it expected."""

import re
import unicodedata

_REACH = 200  # One line can be a whole file.
_TOML_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)\Z")

_BACKSLASH = r"A backslash starts an escape. Write it as \\, or use / in a path."
_CURLY = 'Replace the curly quotes with plain ones (").'
_LAST_COMMA = "JSON allows no comma after the last item. Remove it."

# What stands before the parser's position, what stands at it, and the advice. The first that fits applies.
_EITHER = [
    ("", r"```", "Remove the Markdown fence (```) above and below the text."),
    (r"\\.?", "", _BACKSLASH),
    ("", r"\\", _BACKSLASH),
    ("", r"[\u2018\u2019\u201c-\u201e]", _CURLY),
    (r'"[^"\n]*[\u201c-\u201e][^"\n]*', r"\n", _CURLY),
    ("", r"(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
]
_JSON = [
    *_EITHER,
    ("", r"//|/\*|#", "JSON has no comments. Remove it."),
    (r",\s*", r"[\]}]", _LAST_COMMA),
    ("", r",\s*[\]}]", _LAST_COMMA),  # Where Python 3.13 points.
    ("", "'", 'JSON needs double quotes (").'),
]
_TOML = [
    *_EITHER,
    ("", r"//|;", "A comment starts with #."),
    (r"\d", r",\d", "Write a number with a decimal point, and no commas."),
    (r"=[ \t]*", r"\w|\$", "Put text in quotes, and write a number without a unit."),
    ("", ":", "Write `key = value`, with no colon."),
]


def json_slip(text: str, position: int) -> str:
    """A sentence to append, with its leading space, or nothing."""
    return _slip(text, position, _JSON)


def toml_slip(text: str, error: Exception) -> str:
    """The same for tomllib, which gives the position only in its message."""
    if not (place := _TOML_PLACE.search(str(error))):
        return ""
    rest = text.split("\n", int(place[1]) - 1)[-1]
    return _slip(text, len(text) - len(rest) + int(place[2]) - 1, _TOML)


def invisible_in(text: str) -> str | None:
    """The name of the first character that looks like a space, or like nothing, and is neither."""
    found = re.search("[\xa0\xad\u2000-\u200b\u202f\u2060\u3000\ufeff]", text)
    return found and f"{unicodedata.name(found[0]).lower()} (U+{ord(found[0]):04X})"


def _slip(text: str, position: int, known: list[tuple[str, str, str]]) -> str:
    before, after = text[max(0, position - _REACH) : position], text[position : position + _REACH]
    if name := invisible_in(after[:1]):
        return f" There is an invisible {name} here. Delete it, or type a plain space."
    fitting = (advice for end, start, advice in known if re.search(rf"(?:{end})\Z", before) and re.match(start, after))
    return next((f" {advice}" for advice in fitting), "")
