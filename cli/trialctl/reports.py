"""A report, as text for a terminal."""

from ledgerd.analysis.headline import points
from ledgerd.money import spending
from ledgerd_contracts.reports import ArmReport, Comparison, RelatedPlan, Report
from trialctl.output import short, table
from trialctl.summaries import describe_void


def describe_report(report: Report) -> str:
    header = ("arm", "passed", "failed", "missing", "pass rate", "cost", "served by")
    parts = [report.headline, table(header, [_arm_row(name, arm) for name, arm in report.arms.items()])]
    notes = [note for name, arm in report.arms.items() for note in _arm_notes(name, arm)]
    notes += [_margin_note(each, report.margin) for each in report.comparisons if report.margin is not None]
    if report.void_promises:
        notes.append(describe_void(report.void_promises))
    if notes:
        parts.append("\n".join(notes))
    for amended in report.amendments:
        findings = [
            f"{each.arm} would be {each.verdict} ({points(each.lower)} to {points(each.upper)} points)"
            for each in amended.comparisons
        ]
        title = f"Amendment {amended.number}, with graders chosen after the run: {'; '.join(findings)}."
        parts.append(f"{title}\n{table(header, [_arm_row(name, arm) for name, arm in amended.arms.items()])}")
    if report.other_plans:
        rows = [_related_row(each) for each in report.other_plans]
        parts.append(f"Other plans on this ledger:\n{table(('plan', 'study', 'shares', 'verdict'), rows)}")
    git = f", git {short(report.git.commit)}{' (dirty)' if report.git.dirty else ''}" if report.git else ""
    parts.append(f"{report.name}, round {report.round}, plan {short(report.plan)}{git}")
    return "\n\n".join(parts)


def _arm_row(name: str, arm: ArmReport) -> tuple[object, ...]:
    rate = "-" if arm.pass_rate is None else f"{arm.pass_rate:.0%}"
    if arm.interval:
        rate += f" ({arm.interval[0]:.0%} to {arm.interval[1]:.0%})"
    cost = "unmetered" if arm.unmetered else spending(arm.charged_microusd, arm.held_microusd, None)
    return name, arm.passed, arm.failed, arm.missing, rate, cost, ", ".join(arm.served_models) or "-"


def _arm_notes(name: str, arm: ArmReport) -> list[str]:
    notes = [
        f"{name}, {kind}: {', '.join(f'{number} {cause}' for cause, number in causes.items())}"
        for kind, causes in (
            ("failed before grading", arm.failed_causes),
            ("missing", arm.missing_causes),
            ("delivery of its text", arm.delivery),
        )
        if causes
    ]
    if arm.confounded:
        notes.append(f"{name} is confounded: it also differs from the control in hooks or permissions.")
    return [*notes, f"{name}, retried: {arm.retried}"] if arm.retried else notes


def _margin_note(comparison: Comparison, margin: float) -> str:
    shown = "is" if comparison.non_inferior else "is not"
    return f"{comparison.arm} {shown} shown to stay above the margin of {points(-margin)} points."


def _related_row(other: RelatedPlan) -> tuple[object, ...]:
    verdicts = ", ".join(f"{arm} {verdict}" for arm, verdict in other.verdicts.items())
    marks = " (rehearsal)" * other.rehearsal + " (unfinished)" * (not other.finished)
    return (short(other.plan), other.name, ", ".join(other.shares), (verdicts if other.attempts else "not run") + marks)
