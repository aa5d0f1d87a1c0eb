"""Tells a file's code from its comments and strings, in any common language, and what a change added to each."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from ledgerd.repositories.git import Git

MAX_FILE_BYTES = 2**20
_SUFFIXES = {
    "python": "py pyi pyx",
    "go": "go",
    "javascript": "js jsx mjs cjs ts tsx mts cts vue svelte",
    "script": "rb sh bash bats ex exs pl pm r jl php lua",
    "compiled": "c h cc cpp hpp cs java kt scala rs swift dart zig m",
}
_LANGUAGES = {f".{suffix}": language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

_DOUBLE, _SINGLE = r'"(?:\\.|[^"\\\n])*"', r"'(?:\\.|[^'\\\n])*'"
_TRIPLE = r'"""(?:\\.|[^\\])*?"""' + r"|'''(?:\\.|[^\\])*?'''"
_CHARACTER = r"'(?:\\[^'\n]+|\\'|[^'\\\n])'"
_REGEX = r"(?:(?<=[(,=:\[])|(?<=[ ]{2})|(?<=[,=:&|] ))/(?![/* ])(?:\\.|\[[^\]\n]*\]|[^/\\\n\[])+/"
_SLASHES, _HASH = r"//[^\n]*|/\*.*?\*/", r"#[^\n]*"
_TOKENS = {
    language: re.compile(f"(?P<comment>{comments})|{'|'.join(strings)}", re.S)
    for language, (comments, *strings) in {
        "python": (_HASH, _TRIPLE, _DOUBLE, _SINGLE),
        "go": (_SLASHES, "`[^`]*`", _DOUBLE, _CHARACTER),
        "javascript": (_SLASHES, r"`(?:\\.|[^`\\])*`", _DOUBLE, _SINGLE, _REGEX),
        "script": (rf"(?<!\S)(?:{_HASH}|{_SLASHES}|-- [^\n]*)", _DOUBLE, _SINGLE),
        "compiled": (_SLASHES, _TRIPLE, _DOUBLE, _CHARACTER),
        "data": (rf"(?<!\S){_HASH}", _DOUBLE),
    }.items()
}
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "'": "'", "\\": "\\", "\n": ""}


class Literal(NamedTuple):
    text: str
    start: int
    end: int


class Code:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text.replace("\r\n", "\n").removeprefix("\ufeff")
        self.language = _LANGUAGES.get(PurePosixPath(path).suffix.lower(), "data")
        self.literals: list[Literal] = []
        bare, uncommented, end = [], [], 0
        for token in _TOKENS[self.language].finditer(self.text):
            between, blank, end = self.text[end : token.start()], re.sub(r"[^\n]", " ", token[0]), token.end()
            is_comment = token["comment"] is not None or self._is_docstring(token)
            bare += [between, blank if is_comment else f'"{blank[1:-1]}"']
            uncommented += [between, blank if is_comment else token[0]]
            if not is_comment:
                self._add_literal(token)
        # Both keep every character's position.
        self.bare = "".join(bare) + self.text[end:]  # Without comments, and with blank strings.
        self.uncommented = "".join(uncommented) + self.text[end:]

    def _is_docstring(self, token: re.Match[str]) -> bool:
        if self.language != "python" or token[0][:3] not in ('"""', "'''"):
            return False
        before = self.text[max(0, token.start() - 200) : token.start()].removesuffix("r")
        return not before.rpartition("\n")[2].strip() and not before.rstrip().endswith(("(", ",", "[", "\\"))

    def _add_literal(self, token: re.Match[str]) -> None:
        quote = 3 if token[0][:3] in ('"""', "'''") else 1
        text, start = (
            re.sub(r"(?s)\\(.)", lambda each: _ESCAPES.get(each[1], each[0]), token[0][quote:-quote]),
            token.start(),
        )
        glue = r"\s*\+?\s*[fr]?" if self.language == "python" else r"\s*\+\s*"
        if self.literals and re.fullmatch(glue, self.text[self.literals[-1].end : start]):
            earlier = self.literals.pop()
            text, start = earlier.text + text, earlier.start
        self.literals.append(Literal(text, start, token.end()))

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"[A-Za-z_$][\w$]*", self.bare))


@dataclass(frozen=True)
class Edit:
    """One file. Where it does not exist, its text is empty."""

    before: Code
    after: Code
    is_new: bool
    added: str  # `after.bare`, with the lines that were there before made blank.

    @property
    def added_literals(self) -> list[Literal]:
        old = {each.text for each in self.before.literals}
        lines = self.added
        return [each for each in self.after.literals if each.text not in old or lines[each.start] == '"']

    @property
    def added_lines(self) -> list[str]:
        """Stripped, without comments, and with their strings."""
        pairs = zip(self.added.split("\n"), self.after.uncommented.split("\n"), strict=True)
        return [line.strip() for bare, line in pairs if bare.strip()]


def edits_of(git: Git, before: str, after: str, paths: Sequence[str]) -> list[Edit]:
    blobs = git.blobs([f"{commit}:{path}" for path in paths for commit in (before, after)])
    edits = []
    for path, old, new in zip(paths, blobs[::2], blobs[1::2], strict=True):
        was, now = Code(path, _text(old)), Code(path, _text(new))
        known = {line.strip() for line in was.uncommented.split("\n")}
        lines = zip(now.uncommented.split("\n"), now.bare.split("\n"), strict=True)
        added = "\n".join(" " * len(bare) if line.strip() in known else bare for line, bare in lines)
        edits.append(Edit(was, now, old is None, added))
    return edits


def _text(data: bytes | None) -> str:
    return "" if data is None or len(data) > MAX_FILE_BYTES or b"\0" in data else data.decode(errors="replace")


def closing_bracket(bare: str, opening: int) -> int:
    depth = 0
    for bracket in re.compile(r"[(\[{]|([)\]}])").finditer(bare, opening):
        depth += -1 if bracket[1] else 1
        if not depth:
            return bracket.start()
    return len(bare)


def items_in(bare: str, opening: int) -> list[str]:
    """What stands between the commas of the bracket that opens here."""
    items, depth = [""], 0
    for piece in re.split(
        r"(=>|->|<-|(?<=\w)<(?=\w)|[,(\[{}\])>])", bare[opening + 1 : closing_bracket(bare, opening)]
    ):
        depth = max(0, depth + (piece in ("(", "[", "{", "<")) - (piece in (")", "]", "}", ">")))
        if piece == "," and not depth:
            items.append("")
        else:
            items[-1] += piece
    return [" ".join(each.split()) for each in items if each.strip()]


def mentions(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w$]){re.escape(word)}(?![\w$])", text) is not None


def quoted(names: Iterable[str]) -> str:
    """As in: `a`, `b` and `c`."""
    return listed([f"`` {each} ``" if "`" in each else f"`{each}`" for each in names])


def listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
