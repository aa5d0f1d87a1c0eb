"""The leaves of a parsed script, and how words are read: quoting, escapes and the expansions inside them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tree_sitter import Node

from ..findings import ANYTHING, Budget, UnreadableError, is_literal


@dataclass(frozen=True, slots=True)
class Literal:
    text: str
    quoted: bool


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    quoted: bool


@dataclass(frozen=True, slots=True)
class Substitution:
    script: "Script"
    quoted: bool
    is_process: bool = False


@dataclass(frozen=True, slots=True)
class Computation:
    """Arithmetic, an array or a `${...}` with an operator: only the substitutions inside it are followed."""

    parts: "Word"
    quoted: bool
    is_arithmetic: bool = False


Part = Literal | Parameter | Substitution | Computation
Word = tuple[Part, ...]


@dataclass(slots=True)
class Redirection:
    descriptor: str
    operator: str
    # For a here-document this becomes the body, once the end of the line is reached.
    target: Word


@dataclass(frozen=True, slots=True)
class Condition:
    """`[[ ... ]]` or `(( ... ))`."""

    parts: Word


Token = Word | Redirection | Condition


@dataclass(frozen=True, slots=True)
class Script:
    root: Node
    tokens: dict[bytes | None, Token]
    # The redirections of each compound command, by the offset at which it ends.
    redirections: dict[int, list[Redirection]]


_PLAIN = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_PLAIN_IN_QUOTES = re.compile(r'[^"\\$`]+|"')
_PLAIN_IN_BRACKETS = re.compile(r"""[^(){}\[\]<>'"\\$`]+|[\s\S]""")
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]++|\\[\s\S])*+)'")
_BACKQUOTED = re.compile(r"`((?:[^`\\]++|\\[\s\S])*+)`")
_PARAMETER = re.compile(r"\$(?:([A-Za-z_]\w*|[0-9@*#?$!-])|\{(\w+|[@*#?$!-])\})", re.ASCII)
_ARRAY_START = re.compile(r"[A-Za-z_]\w*\+?=\(", re.ASCII)
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|[0-7]{1,3}|[\s\S])")
_ANSI_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "\\": "\\", "'": "'", '"': '"'}
_SPACE = re.compile(r"(?:[ \t\n]++|\\\n|#[^\n]*+)*+")


class WordReader:
    """A position in a text. `read_script` reads commands from there, up to a `)` if its second argument is true."""

    def __init__(self, text: str, budget: Budget, read_script: Callable[["WordReader", bool], Script]) -> None:
        budget.spend(characters=len(text))
        self.text = text
        self.position = 0
        self.budget = budget
        self._read_script = read_script

    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def sees(self, *prefixes: str) -> bool:
        return self.text.startswith(prefixes, self.position)

    def skip(self, prefix: str) -> bool:
        found = self.sees(prefix)
        self.position += len(prefix) * found
        return found

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def expect(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if match := self.take(pattern):
            return match
        raise UnreadableError(f"expected {pattern.pattern}")

    def skip_space_and_comments(self) -> None:
        self.take(_SPACE)

    def word(self) -> Word:
        if start := self.take(_ARRAY_START):
            return (Literal(start[0][:-1], quoted=False), self._array())
        parts: list[Part] = []
        while True:
            self.budget.spend()
            if plain := self.take(_PLAIN):
                parts.append(Literal(plain[0], quoted=False))
            elif self.skip("\\\n"):
                continue
            elif self.sees("'", '"', "\\", "$", "`", "<(", ">("):
                parts += self._special()
            elif parts:
                return tuple(parts)
            else:
                raise UnreadableError("expected a word")

    def arithmetic(self) -> Computation:
        """Read what follows `((`."""
        parts = self._bracketed("(", ")", quotes_protect=False)
        if not self.skip(")"):
            raise UnreadableError("expected ))")
        return Computation(parts, quoted=True, is_arithmetic=True)

    def document(self, body: str) -> Word:
        """Read the body of a here-document whose delimiter is not quoted."""
        return self._reader_of(body)._interpolated(until_quote=False)

    def _reader_of(self, text: str) -> "WordReader":
        return WordReader(text, self.budget, self._read_script)

    def _special(self) -> Word:
        if self.sees("'"):
            return (Literal(self.expect(_SINGLE_QUOTED)[1], quoted=True),)
        if self.sees("$'"):
            return (Literal(_ANSI_ESCAPE.sub(_unescape, self.expect(_ANSI_QUOTED)[1]), quoted=True),)
        if self.skip('"') or self.skip('$"'):
            return self._interpolated(until_quote=True)
        if self.skip("\\"):
            self.position += 1
            return (Literal(self.text[self.position - 1 : self.position] or "\\", quoted=True),)
        if self.skip("<(") or self.skip(">("):
            return (Substitution(self._read_script(self, True), quoted=True, is_process=True),)
        return (self._expansion(quoted=False),)

    def _interpolated(self, *, until_quote: bool) -> Word:
        parts: list[Part] = [Literal("", quoted=True)]
        escapable = ("$", "`", "\\", '"') if until_quote else ("$", "`", "\\")
        while not (self.skip('"') if until_quote else self.at_end()):
            self.budget.spend()
            if self.sees("$", "`"):
                parts.append(self._expansion(quoted=True))
            elif self.skip("\\\n"):
                continue
            elif self.skip("\\"):
                parts.append(Literal(next((each for each in escapable if self.skip(each)), "\\"), quoted=True))
            else:
                parts.append(Literal(self.expect(_PLAIN_IN_QUOTES)[0], quoted=True))
        return tuple(parts)

    def _expansion(self, *, quoted: bool) -> Part:
        if parameter := self.take(_PARAMETER):
            return Parameter(parameter[1] or parameter[2], quoted)
        if self.sees("`"):
            escape = r'\\([$`\\"])' if quoted else r"\\([$`\\])"
            inner = self._reader_of(re.sub(escape, r"\1", self.expect(_BACKQUOTED)[1]))
            return Substitution(self._read_script(inner, False), quoted)
        if self.skip("$(("):
            return self.arithmetic()
        if self.skip("$("):
            return Substitution(self._read_script(self, True), quoted)
        if self.skip("$["):
            return Computation(self._bracketed("[", "]", quotes_protect=False), quoted, is_arithmetic=True)
        if self.sees("$\\\n", "${ ", "${\t", "${\n", "${|", "${("):
            raise UnreadableError("an expansion that is split over lines or differs between shells")
        if self.skip("${"):
            return Computation(self._bracketed("${", "}", quotes_protect=not quoted), quoted)
        self.position += 1
        return Literal("$", quoted)

    def _bracketed(self, opener: str, closer: str, *, quotes_protect: bool) -> Word:
        parts: list[Part] = []
        unclosed = 0
        with self.budget.deeper():
            while unclosed or not self.skip(closer):
                self.budget.spend()
                if self.sees("'") and not quotes_protect:
                    # Here single quotes hide a closing bracket, but substitutions inside them still run.
                    parts += self.document(self.expect(_SINGLE_QUOTED)[1])
                elif self.sees("'", '"', "\\", "$", "`") or (closer == "}" and self.sees("<(", ">(")):
                    parts += self._special()
                else:
                    text = self.expect(_PLAIN_IN_BRACKETS)[0]
                    unclosed += (text == opener) - (text == closer)
                    parts.append(Literal(text, quoted=True))
        return tuple(parts)

    def _array(self) -> Computation:
        parts: list[Part] = []
        with self.budget.deeper():
            self.skip_space_and_comments()
            while not self.skip(")"):
                parts += self.word()
                self.skip_space_and_comments()
        return Computation(tuple(parts), quoted=True)


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape[0] in "01234567":
        character = chr(int(escape, 8) % 256)
    elif escape[0] == "x" and len(escape) > 1:
        character = chr(int(escape[1:], 16))
    else:
        character = _ANSI_CHARACTERS.get(escape, ANYTHING)
    return character if is_literal(character) else ANYTHING
