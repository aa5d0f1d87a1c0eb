"""A report as one page that needs no network, and what all pages share. Private text comes only from transcripts."""

import base64
import gzip
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup, escape

from ledgerd.analysis.findings import points
from ledgerd.reporting.case_data import case_data, overview
from ledgerd.reporting.case_rows import measure_shown, rows_of
from ledgerd.reporting.case_sections import awaits_labels, has_scores
from ledgerd.reporting.charts import activity_bars, money_stacks, scatters_of
from ledgerd.reporting.latest_grades import by_latest_grades
from ledgerd.reporting.plots import plots_of, round_plots
from ledgerd.reporting.sections import sections_of
from ledgerd.reporting.why_sections import lead_of
from ledgerd_contracts.reports import Report
from ledgerd_contracts.rounds import Rounds
from ledgerd_contracts.views import Transcripts

ASSETS = Path(__file__).with_name("page")
DIFF = (ASSETS / "dom", ASSETS / "words", ASSETS / "diff")  # The parts of a page that shows diffs.
PLAIN_CHARACTERS = 1_000_000
SHAREABLE = (
    "it leaves out the arms' text, prompts, outputs, diffs and graders' reasons. It still has the case ids, raters' "
    "names and labels, and the names of studies, arms, graders, models, tools, hosts and an ablation's sections."
)

_CODE = re.compile(r"`(trialctl [^`]*|[\w.-]+)`")


def _with_code(text: object) -> Markup:
    """Our own sentences set commands and keys between backticks."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))  # It has just been escaped.


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=points, with_code=_with_code)
    return environment


def _joined(paths: Iterable[Path], suffix: str) -> str:
    files = (path.with_suffix(suffix) for path in paths)
    return "".join(each.read_text(encoding="utf-8") for each in files if each.exists())


def render_page(
    folder: Path, name: str, template: str | None = None, parts: Sequence[Path] = (), **values: object
) -> str:
    """From NAME.html, NAME.css and NAME.js. Each of `parts` names a script, a style or both, which go before those."""
    paths = [ASSETS / "base", *parts, folder / name]
    script, style = '"use strict";\n' + _joined(paths, ".js"), _joined(paths, ".css")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _environment(folder).get_template(f"{template or name}.html")
    return page.render(style=style, script=script, script_hash=script_hash, **values)


def embedded(data: object) -> str:
    """JSON for a script element. With no `<` in it, no text can end that element."""
    return msgspec.json.encode(data).decode().replace("<", "\\u003c")


class Frame(NamedTuple):
    """What a daemon's pages put around a report."""

    top: Markup
    parts: Sequence[Path] = ()


def as_html(
    report: Report, transcripts: Transcripts | None, *, rounds: Rounds | None = None, frame: Frame | None = None
) -> str:
    """Without `transcripts`, it is shareable."""
    sections, report = sections_of(report), by_latest_grades(report)
    rows, why = rows_of(report), report.why if report.why and not report.sections else None
    measure = measure_shown(report, rows)
    return render_page(
        ASSETS,
        "report",
        parts=[*DIFF, *(ASSETS / each for each in ("attempts", "cases", "pictures")), *(frame.parts if frame else ())],
        frame=frame,
        report=report,
        is_shareable=transcripts is None,
        shareable=SHAREABLE,
        is_withheld=transcripts is not None and transcripts.arm_diffs is None,
        lead=lead_of(report.why),
        sections=sections,
        rows=rows,
        measure=measure,
        has_scores=has_scores(report),
        plots=plots_of(report),
        round_plots=round_plots(rounds, report.analysis.measure, transcripts is not None) if rounds else [],
        scatters=scatters_of(rows, measure) if measure and not awaits_labels(report) else [],
        activity=activity_bars(why) if why else {},
        money=money_stacks(why) if why else ("", []),
        data=embedded(overview(report, rows, transcripts)),
        blocks=_blocks([case_data(report, row, transcripts) for row in rows]),
    )


def _blocks(cases: list[object]) -> Markup:
    """A browser reads all of a file before it is done opening. So long text is compressed, and stands in templates,
    which are read faster than scripts.
    """
    texts = list(map(embedded, cases))
    if sum(map(len, texts)) <= PLAIN_CHARACTERS:
        return Markup("".join(f'<script type="application/json" class="case">{each}</script>\n' for each in texts))
    packed = (base64.b64encode(gzip.compress(each.encode(), 6, mtime=0)).decode() for each in texts)
    return Markup("".join(f'<template class="case">{each}</template>\n' for each in packed))
