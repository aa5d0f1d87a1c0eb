"""Splits a Markdown file into the sections that an ablation leaves out in turn. The parts add up to the file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ledgerd.study.draft import Ablation, Part

BOM = "\ufeff"
TITLE_CHARACTERS = 60
USUAL_GROUPS = 15  # A group more would need 20 attempts a case, and not 16.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")  # As CommonMark ends lines.
_CLOSINGS = {"---": ("---", "..."), "+++": ("+++",)}
_MARKER = re.compile(r"^\s*(?:[-+*]|\d+[.)])\s*")


class Piece(NamedTuple):
    title: str
    start: int  # Lines, from zero.
    stop: int


class Heading(NamedTuple):
    title: str
    level: int
    start: int
    body: int  # The line after it.


class Document:
    def __init__(self, text: str) -> None:
        self._mark = BOM * text.startswith(BOM)
        self._lines: list[str] = _LINE.findall(text.removeprefix(BOM))
        skipped = self._front_matter_lines()
        parser = MarkdownIt("commonmark").disable("inline")
        self._tokens: list[Token] = parser.parse("\n" * skipped + "".join(self._lines[skipped:]))
        self._headings = [
            Heading(text.content, int(token.tag[1]), *token.map)
            for token, text in zip(self._tokens, self._tokens[1:], strict=False)
            if token.type == "heading_open" and token.level == 0 and token.map
        ]

    def _front_matter_lines(self) -> int:
        lines = [line.rstrip() for line in self._lines]
        closings = _CLOSINGS.get(lines[0], ()) if lines else ()
        return next((number for number, line in enumerate(lines[1:], 2) if line in closings), 0)

    def levels(self) -> list[int]:
        return sorted({each.level for each in self._headings})

    def usual_level(self) -> int:
        """The highest that splits the file at all. A title and one more `#` do not hide the `##` between them."""
        sizes = {level: len(self.at_headings(level)) for level in self.levels()}
        if 2 * sizes.get(1, 0) <= sizes.get(2, 0):
            sizes.pop(1, None)
        return next((level for level, size in sizes.items() if size > 1), 6)

    def at_headings(self, level: int) -> list[Piece]:
        """The file's title with its opening is no section. A heading over further sections stays, without its text."""
        headings = [each for each in self._headings if each.level <= level]
        while len(headings) > 1 and all(each.level > headings[0].level for each in headings[1:]):
            del headings[0]
        pieces = []
        for heading, following in zip(headings, [*headings[1:], None], strict=False):
            stop = following.start if following else len(self._lines)
            is_parent = following is not None and following.level > heading.level
            if "".join(self._lines[heading.body : stop]).strip() or not is_parent:
                pieces.append(Piece(heading.title, heading.body if is_parent else heading.start, stop))
        return pieces

    def at_list_items(self) -> list[Piece]:
        """A nested list goes with its item."""
        pieces = []
        for token in (each for each in self._tokens if each.type == "list_item_open" and each.level == 1):
            start, stop = token.map or (0, 0)
            while not self._lines[stop - 1].strip():  # Or what follows the list could run on from an earlier item.
                stop -= 1
            pieces.append(Piece(_MARKER.sub("", "".join(self._lines[start:stop]), count=1), start, stop))
        return pieces

    def ablation(self, pieces: Sequence[Piece], groups: int) -> Ablation:
        """With more pieces than `groups`, neighbours go together."""
        groups, titles = min(groups, len(pieces)), _titles(pieces)
        members: list[list[str]] = [[] for _ in range(groups)]
        owners: list[int | None] = [None] * len(self._lines)
        for number, piece in enumerate(pieces):
            members[group := number * groups // len(pieces)].append(titles[number])
            owners[piece.start : piece.stop] = [group] * (piece.stop - piece.start)
        runs = groupby(zip([None, *owners], [self._mark, *self._lines], strict=True), key=lambda each: each[0])
        parts = [Part("".join(line for _, line in lines), owner) for owner, lines in runs]
        named = [f"{own[0]} and the next {len(own) - 1}" if own[1:] else own[0] for own in members]
        return Ablation(named, [each for each in parts if each.text])


def _titles(pieces: Sequence[Piece]) -> list[str]:
    """Short, on one line, and each different."""
    titles, seen = [], Counter[str]()
    for piece in pieces:
        title = " ".join(piece.title.split()) or "(untitled)"
        title = title if len(title) <= TITLE_CHARACTERS else f"{title[: TITLE_CHARACTERS - 3].rstrip()}..."
        seen[title] += 1
        titles.append(title if seen[title] == 1 else f"{title} (line {piece.start + 1})")
    return titles
