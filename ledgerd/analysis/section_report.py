"""Completes an ablation's report. Its arms are rows whose text changes from case to case, so none is compared."""

from collections.abc import Sequence

from msgspec.structs import replace

from ledgerd.analysis import section_wording, wording
from ledgerd.analysis.latest_grades import latest_sample
from ledgerd.analysis.sample import Sample
from ledgerd.analysis.section_effects import section_reports
from ledgerd.core.state import PlanState
from ledgerd_contracts.reports import Report, SectionReport


def with_sections(report: Report, plan: PlanState, titles: Sequence[str] | None) -> Report:
    frozen, amended = Sample.frozen(plan), latest_sample(plan)
    sections = section_reports(frozen, titles)
    latest = section_reports(amended, titles) if amended else sections
    cases = report.notable_cases
    return replace(
        report,
        headline=_headline(frozen, sections, latest),
        sections=sections,
        triggers=[],
        latest=report.latest
        and replace(
            report.latest, sections=latest, disagreement=report.latest.disagreement or _disagreement(sections, latest)
        ),
        not_established=[*section_wording.NOT_ESTABLISHED, *report.not_established],
        advice=list(section_wording.advice(amended or frozen, latest)),
        notable_cases=cases and replace(cases, differing=[], differing_count=0),
    )


def sections_headline(plan: PlanState) -> str:
    """Without titles, which are the study's text."""
    frozen, amended = Sample.frozen(plan), latest_sample(plan)
    sections = section_reports(frozen)
    return _headline(frozen, sections, section_reports(amended) if amended else sections)


def _disagreement(frozen: Sequence[SectionReport], latest: Sequence[SectionReport]) -> str:
    changed = sum(ours.verdict is not theirs.verdict for ours, theirs in zip(frozen, latest, strict=True))
    return f"The latest grades disagree with the frozen result, in {changed} of the sections." if changed else ""


def _headline(sample: Sample, frozen: Sequence[SectionReport], latest: Sequence[SectionReport]) -> str:
    lead = f"{_disagreement(frozen, latest) or 'By the latest grades:'} {section_wording.finding(sample, latest)}."
    return wording.headline(sample, [], lead * (latest != frozen), found=section_wording.finding(sample, frozen))
