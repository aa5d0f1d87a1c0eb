"""A workbook's cell as the text that the same sheet would hold as CSV."""

import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import NamedTuple

DIGITS_KEPT = 15  # By spreadsheets. More than that is the noise of binary fractions, or was lost on entry.

_FIXED = re.compile(r"(0+)(?:\.(0+))?")
# Other formats depend on the reader's locale, and often mean that a typed 1/2 was taken for a date.
_ISO = {
    "yyyy-mm-dd": "%Y-%m-%d",
    "yyyy-mm-dd hh:mm": "%Y-%m-%d %H:%M",
    "yyyy-mm-dd hh:mm:ss": "%Y-%m-%d %H:%M:%S",
    "yyyy-mm-dd h:mm:ss": "%Y-%m-%d %H:%M:%S",
    "hh:mm": "%H:%M",
    "hh:mm:ss": "%H:%M:%S",
}
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


class Cell(NamedTuple):
    text: str
    doubt: str = ""  # Why the sheet may show something else than `text`.
    fault: str = ""  # Why it has no value at all.


def cell_of(value: object, number_format: str) -> Cell:
    match value:
        case None:
            return Cell("")
        case bool():
            return Cell(str(value).upper())
        case int() | float():
            return _number(value, number_format)
        case date() | time() | timedelta():
            return _moment(value, number_format)
    text = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), str(value))
    return Cell(text.replace("\r\n", "\n").replace("\r", "\n"))


def _number(value: float, number_format: str) -> Cell:
    number = Decimal(f"{value:.{DIGITS_KEPT}g}")
    text = f"{number:f}"
    if abs(number) >= 10**DIGITS_KEPT:
        return Cell(text, f"is a number of over {DIGITS_KEPT} digits, of which a spreadsheet loses the last")
    if number_format.lower() in ("general", "@"):
        return Cell(text)
    if fixed := _FIXED.fullmatch(number_format):
        whole, point, fraction = f"{abs(number):.{len(fixed[2] or '')}f}".partition(".")
        shown = "-" * (number < 0) + whole.zfill(len(fixed[1])) + point + fraction
        if Decimal(shown) == number:
            return Cell(shown)
    return Cell(text, f"holds {text}, but shows it in the format `{number_format[:40]}`")


def _moment(value: date | time | timedelta, number_format: str) -> Cell:
    pattern = _ISO.get(re.sub(r'[\\"]|;@$', "", number_format.lower()))
    if pattern and not isinstance(value, timedelta):
        return Cell(value.strftime(pattern).removesuffix(" 00:00:00"))  # pandas saves a date as its midnight.
    text = str(value).removesuffix(" 00:00:00")
    return Cell(text, f"holds the date or time {text}, but shows it in the format `{number_format[:40]}`")
