"""sed, whose script can write files and run commands even without -i."""

import re

from ..findings import ANYTHING, HARMLESS, UNKNOWN, UNSEEN, WRITES, Findings, is_literal, reading_from, writing_to
from .call import Call, Rule, each, parse_options

_VALUED = "-e --expression -f --file -l --line-length"
_FLAGS = (
    "-n --quiet --silent -E -r --regexp-extended -s --separate -u --unbuffered -z --null-data --posix --debug --sandbox"
)
# Numbers known only at run time are accepted in an address, as in "${start},${end}p".
_ADDRESS_OR_GAP = re.compile(r"[\s;{}!,~+$0-9IM\x01]*+")
_REST_OF_LINE = re.compile(r"[^\n]*")
_TEXT = re.compile(r"(?:[^\\\n]++|\\[\s\S]?)*+")
_LABEL = re.compile(r"[ \t]*[^\s;}]*")
_SUBSTITUTION_FLAGS = re.compile(r"[gpiImM0-9 \t]*")
_BRACKET = re.compile(r"\[\^?+\]?+(?:\[:[a-z]++:\]|[^\]\n])*+\]")


class _Script:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def judge(self) -> Findings:
        findings = HARMLESS
        while True:
            self._take(_ADDRESS_OR_GAP)
            command = self._next()
            if not command:
                return findings
            if command == "e":
                return findings + UNSEEN
            if command in "wW":
                findings += writing_to(self._take(_REST_OF_LINE).strip())
            elif not self._skip_operands(command):
                return findings + UNKNOWN

    def _skip_operands(self, command: str) -> bool:
        if command in "/\\":
            return self._skip_delimited("/" if command == "/" else self._next(), is_pattern=True)
        if command in "sy":
            delimiter = self._next()
            if not (self._skip_delimited(delimiter, is_pattern=command == "s") and self._skip_delimited(delimiter)):
                return False
            # The flags `w` and `e` are left to be read as the commands that they resemble.
            self._take(_SUBSTITUTION_FLAGS)
        elif command in "aic":
            self._take(_TEXT)
        elif command in "#rR":
            self._take(_REST_OF_LINE)
        elif command in ":btT":
            self._take(_LABEL)
        else:
            return command in "pPdDnNgGhHxlqQzF="
        return True

    def _skip_delimited(self, delimiter: str, *, is_pattern: bool = False) -> bool:
        while character := self._next():
            if character == delimiter:
                return True
            if character == "\\":
                self._next()
            elif character == "[" and is_pattern:
                self._position -= 1
                if not self._take(_BRACKET):
                    return False
        return False

    def _next(self) -> str:
        self._position += 1
        return self._text[self._position - 1 : self._position]

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._position)
        taken = match[0] if match else ""
        self._position += len(taken)
        return taken


def _sed(call: Call) -> Findings:
    options = parse_options(call.arguments, _VALUED, attached="-i -I")
    if options.may_have("-i -I --in-place"):
        given = options.values("-e --expression")
        return WRITES + writing_to(*options.operands[not given :]) + _script_of(given or options.operands[:1])
    if options.may_have("-f --file"):
        return UNSEEN
    scripts, files = options.values("-e --expression"), options.operands
    if not scripts:
        scripts, files = files[:1], files[1:]
    # A name in place of the whole script is not a number in an address.
    is_seen = all(ANYTHING not in script and (is_literal(script) or script[-1] in "pdq") for script in scripts)
    doubt = UNKNOWN.when(not is_seen or not options.are_among(f"{_VALUED} {_FLAGS}"))
    return reading_from(*files) + doubt + _script_of(scripts)


def _script_of(pieces: list[str]) -> Findings:
    return _Script("\n".join(pieces)).judge()


RULES: dict[str, Rule] = each("sed gsed", _sed)
