"""A report's units as CSV, a row each."""

import csv
import io

from ledgerd_contracts.codes import CostBasis
from ledgerd_contracts.reports import Report

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def as_csv(report: Report) -> str:
    graders = list(next(iter(report.arms.values())).graders)
    verdicts = {each.arm: each.verdict for each in report.comparisons}
    rows = [
        {
            "case": unit.case,
            "arm": unit.arm,
            "repetition": unit.repetition,
            "outcome": unit.outcome,
            "value": unit.value,
            "cause": unit.cause,
            "attempts": unit.attempts,
            **{f"grade:{name}": unit.grades.get(name) for name in graders},
            "cost_basis": unit.cost_basis,
            # A sum over this column must not take an unknown cost for nothing.
            "cost_usd": f"{unit.charged_microusd / 1e6:.6f}" if unit.cost_basis is CostBasis.EXACT else None,
            "cost_at_most_usd": None
            if unit.cost_basis is CostBasis.UNMETERED
            else f"{(unit.charged_microusd + unit.held_microusd) / 1e6:.6f}",
            "input_tokens": unit.input_tokens,
            "output_tokens": unit.output_tokens,
            "duration_ms": unit.duration_ms,
            "arm_verdict": verdicts.get(unit.arm),
            "rehearsal": str(report.rehearsal).lower(),
            "plan": report.plan,
            "unit": unit.unit,
        }
        for unit in report.unit_results
    ]
    text = io.StringIO()
    # Quoted throughout, so that a spreadsheet that splits at semicolons finds no cell inside a case's id.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([rows[0], *(map(inert_cell, row.values()) for row in rows)])
    return text.getvalue()


def inert_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
