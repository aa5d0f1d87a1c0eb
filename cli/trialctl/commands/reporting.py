"""`report`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledgerd.errors import BadInput, CheckFailed
from ledgerd.terminal import inert, inert_json, tell
from trialctl.options import Json, Rehearse, StudyArgument

if TYPE_CHECKING:
    from ledgerd_contracts.reports import Report
    from trialctl.client import Client


class Format(StrEnum):
    TERMINAL = "terminal"
    JSON = "json"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    CSV = "csv"
    HTML = "html"


_BY_SUFFIX = {
    ".txt": Format.TERMINAL,
    ".json": Format.JSON,
    ".md": Format.MARKDOWN,
    ".xml": Format.JUNIT,
    ".csv": Format.CSV,
    ".html": Format.HTML,
    ".htm": Format.HTML,
}


def report(
    study: StudyArgument = ".",
    form: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="[default: by -o, or terminal]")
    ] = None,
    file: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it here.")] = None,
    shareable: Annotated[bool, typer.Option("--shareable", help="Leave prompts and outputs out of the HTML.")] = False,
    gate: Annotated[bool, typer.Option("--gate", help="Exit 1 unless the frozen gates decide to keep.")] = False,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Give the verdict, with its interval, costs and limits.

    Only the HTML holds prompts and outputs.
    """
    from trialctl import output, references

    if json and file is None and form not in (None, Format.JSON):
        raise BadInput(f"Give --json or --format {form}, not both.")
    form = form or (_BY_SUFFIX.get(file.suffix.lower()) if file else None)
    form = form or (Format.JSON if json else None if file else Format.TERMINAL)
    if form is None:
        raise BadInput(f"give --format, or a name that ends in one of {', '.join(_BY_SUFFIX)}.", file=str(file))
    # A gate speaks for the folder as it is now, and so must not fall back to an earlier version's verdict.
    client, status = references.find(study, rehearse, prefer="" if gate else "begun")
    found = client.report(status.plan, in_full=form is not Format.TERMINAL)
    if references.has_changed(study, status):
        found = _rejected_as_changed(found)
    if json and file:
        output.write_file(_rendered(client, found, form, shareable), file)
        output.print_json({"file": str(file), "plan": found.plan, "gate": found.gate})
    else:
        output.write(_rendered(client, found, form, shareable), file)
    if gate:
        tell(f"Gate: {found.gate.decision}" + f" ({', '.join(found.gate.reasons)})" * bool(found.gate.reasons))
        if found.gate.decision != "keep":
            raise typer.Exit(CheckFailed.exit_code)


def _rejected_as_changed(found: "Report") -> "Report":
    from msgspec.structs import replace

    from ledgerd_contracts.reports import GateCheck, GateReport

    check = GateCheck("all", "is-what-ran", False, "changed_since_run", "the study's folder has changed since")
    return replace(found, gate=GateReport("reject", [*found.gate.reasons, check.code], [*found.gate.checks, check]))


def _rendered(client: "Client", found: "Report", form: Format, shareable: bool) -> str:
    from ledgerd.reporting import junit, markdown, table
    from trialctl import output, reports

    if form is Format.HTML:
        from ledgerd.reporting.html import as_html

        return inert_json(as_html(found, None if shareable else client.transcripts(found.plan)))
    if form is Format.JSON:
        return output.as_json(found) + "\n"
    writers = {Format.MARKDOWN: markdown.as_markdown, Format.JUNIT: junit.as_junit, Format.CSV: table.as_csv}
    return inert(writers[form](found) if form in writers else reports.describe_report(found) + "\n")
