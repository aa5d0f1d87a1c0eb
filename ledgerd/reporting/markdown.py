"""A report for a pull request."""

import re
from collections.abc import Iterable

from ledgerd.reporting.section import Section
from ledgerd.reporting.sections import rate, sections_of
from ledgerd_contracts.reports import Report

MOST_CASES = 100  # Comments have a size limit.
_MARKUP = re.compile(r"[\\`*_\[\]|~#!$]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "://": ":&#8203;//", "www.": "www&#8203;."}


def as_markdown(report: Report) -> str:
    sections = sections_of(report)
    differing = [
        each for each in report.case_results if len({(tally.passed, tally.missing) for tally in each.arms.values()}) > 1
    ]
    rows: list[tuple[object, ...]] = [(each.case, *map(rate, each.arms.values())) for each in differing[:MOST_CASES]]
    notes = [f"And {len(differing) - MOST_CASES} more."] * (len(differing) > MOST_CASES)
    cases = [Section("Cases where the arms differ", ("case", *report.arms), rows, notes, is_detail=True)] * bool(rows)
    summary = [_section(each) for each in sections if not each.is_detail]
    details = [_section(each) for each in (*cases, *sections) if each.is_detail]
    parts = [
        f"**{_text(report.headline)}**",
        *summary,
        "<details><summary>Details and limits</summary>",
        *details,
        "</details>",
    ]
    return "\n\n".join(parts) + "\n"


def _text(value: object) -> str:
    """Also keeps a case's id from mentioning a person or becoming a link."""
    text = _MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(str(value).split()))
    for active, inert in _ENTITIES.items():
        text = text.replace(active, inert)
    return text


def _row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _section(section: Section) -> str:
    table = [_row(section.header), "|" + "---|" * len(section.header), *map(_row, section.rows)] if section.rows else []
    blocks = [f"#### {_text(section.title)}", "\n".join(table), "\n".join(f"- {_text(note)}" for note in section.notes)]
    return "\n\n".join(filter(None, blocks))
