"""A report as one page that needs no network, and what all pages share. Private text comes only from transcripts."""

import base64
import difflib
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
import msgspec

from ledgerd.analysis import wording
from ledgerd.analysis.findings import points
from ledgerd.reporting.latest_grades import by_latest_grades
from ledgerd.reporting.plots import plots_of
from ledgerd.reporting.sections import rate, sections_of
from ledgerd.reporting.why_sections import lead_of
from ledgerd_contracts.reports import CaseReport, Report, UnitReport
from ledgerd_contracts.views import Transcripts

ASSETS = Path(__file__).with_name("page")
DIFF = (ASSETS / "dom", ASSETS / "diff")  # The parts of a page that shows diffs.

_LINE_KINDS = {"+": "added", "-": "removed", " ": "kept", "@": "gap"}


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(points=points)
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


@dataclass(frozen=True)
class Row:
    result: CaseReport
    units: dict[str, list[UnitReport]]  # By arm.

    @property
    def marks(self) -> list[str]:
        """The filters under which it shows."""
        outcomes = {unit.outcome for units in self.units.values() for unit in units}
        pairs = zip(*self.units.values(), strict=True)
        differ = any(len({unit.value for unit in pair if unit.value is not None}) > 1 for pair in pairs)
        return [
            mark
            for mark, applies in (
                ("differ", differ),
                ("failed", "fail" in outcomes),
                ("missing", "missing" in outcomes),
            )
            if applies
        ]


def as_html(report: Report, transcripts: Transcripts | None) -> str:
    sections, report = sections_of(report), by_latest_grades(report)
    rows = _rows(report)
    return render_page(
        ASSETS,
        "report",
        report=report,
        lead=lead_of(report.why),
        sections=sections,
        rows=rows,
        plots=plots_of(report),
        diffs=list(_diffs(transcripts)) if transcripts else None,
        data=_data(rows, transcripts),
        rate=rate,
    )


def _rows(report: Report) -> list[Row]:
    units: defaultdict[str, defaultdict[str, list[UnitReport]]] = defaultdict(lambda: defaultdict(list))
    for unit in report.unit_results:
        units[unit.case][unit.arm].append(unit)
    return [Row(each, units[each.case]) for each in report.case_results]


def _diffs(transcripts: Transcripts) -> Iterator[tuple[str, str, list[tuple[str, str]]]]:
    """Each candidate's parts that differ from the control's, as lines with their kind."""
    (_, control), *candidates = transcripts.arms.items()
    for arm, texts in candidates:
        for part in control | texts:
            lines = list(
                difflib.unified_diff(control.get(part, "").splitlines(), texts.get(part, "").splitlines(), lineterm="")
            )
            if shown := [(_LINE_KINDS[line[0]], line[1:]) for line in lines[3:]]:
                yield arm, part, shown


def _data(rows: list[Row], transcripts: Transcripts | None) -> str:
    """For the dialog, which is built when it opens."""
    cases = [
        {
            "id": row.result.case,
            "text": transcripts and transcripts.cases.get(row.result.case),
            "pairs": [[_unit(each, transcripts) for each in pair] for pair in zip(*row.units.values(), strict=True)],
        }
        for row in rows
    ]
    return embedded(cases)


def _unit(unit: UnitReport, transcripts: Transcripts | None) -> dict[str, object]:
    facts = [
        unit.cause,
        wording.cost(unit.cost_basis, unit.charged_microusd, unit.held_microusd) if unit.attempts else "not run",
        unit.duration_ms is not None and f"{unit.duration_ms / 1000:.1f} s",
        unit.attempts > 1 and f"{unit.attempts} attempts",
    ]
    text = transcripts and transcripts.units.get(unit.number)
    return {
        "arm": unit.arm,
        "outcome": unit.outcome,
        "facts": list(filter(None, facts)),
        "grades": unit.grades,
        "text": text,
    }
