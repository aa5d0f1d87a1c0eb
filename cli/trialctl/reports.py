"""A report, as text for a terminal."""

from ledgerd.reporting.phrases import short
from ledgerd.reporting.section import Section
from ledgerd.reporting.sections import sections_of
from ledgerd_contracts.reports import Report
from trialctl.output import table


def describe_report(report: Report) -> str:
    return "\n\n".join([report.headline, *map(describe_section, sections_of(report))])


def summarize_report(report: Report) -> str:
    parts = [describe_section(each) for each in sections_of(report) if not each.is_detail]
    closing = f"Plan {short(report.plan)}. `trialctl report` has the details, and what this does not establish."
    return "\n\n".join([report.headline, *parts, closing])


def describe_section(section: Section) -> str:
    title = [] if section.title == "Arms" else [section.title]
    rows = [table(section.header, section.rows)] if section.rows else []
    return "\n".join([*title, *rows, *(f"- {note}" for note in section.notes)])
