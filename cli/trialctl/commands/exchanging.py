"""`trace export` and `snapshot`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import BadInput
from ledgerd.terminal import tell
from trialctl.options import Json, Rehearse, StudyArgument, UnitArgument, study_and_unit


class TraceFormat(StrEnum):
    ATIF = "atif"
    OTLP = "otlp"


def export_traces(
    form: Annotated[TraceFormat, typer.Option("--format", help="Harbor's trajectories, or OpenTelemetry's JSON.")],
    study: StudyArgument = ".",
    unit: UnitArgument = None,
    path: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="A file; for a whole plan as ATIF, a folder.")
    ] = None,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Write the trace of one unit, or of every unit, for other tools. Without -o it goes to stdout."""
    from trialctl import output, references, trace_exports

    study, unit = study_and_unit(study, unit)
    folder = path if form is TraceFormat.ATIF and unit is None else None
    if form is TraceFormat.ATIF and unit is None and path is None:
        raise BadInput("ATIF has a file for each unit. Give a folder with -o, or name one unit: case/arm/repetition")
    client, status = references.find(study, rehearse, prefer="begun")
    traces = trace_exports.Traces(client, status, unit)
    if folder:
        trace_exports.write_trajectories(traces, folder)
    else:
        trace_exports.write_document(traces, path, as_atif=form is TraceFormat.ATIF)
    if traces.lacking:
        tell(f"Note: {traces.lacking:,} unit(s) are left out: they have not ended, were lost, or are redacted.")
    if path:
        written = {
            "folder" if folder else "file": str(path),
            "plan": status.plan,
            "traces": traces.given,
            "left_out": traces.lacking,
        }
        output.result(json, written, lambda _: str(path))


def snapshot(
    file: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.db")],
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="A folder, a name or a digest prefix. Without one, all.")
    ] = None,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Write results as a read-only SQLite file, for sqlite-utils, Datasette or pandas. It holds prompts and answers."""
    from ledgerd.exchange.snapshot import writing
    from ledgerd.home import require_replaceable
    from ledgerd.reporting.phrases import short
    from trialctl import launch, output, references

    require_replaceable(file)
    if study is None:
        client = launch.connect()
        statuses = [each for each in client.plans() if each.rehearsal or not rehearse]
    else:
        client, status = references.find(study, rehearse, prefer="begun")
        statuses = [status]
    with writing(file, client.checkpoint()) as tables:
        for each in statuses:
            if each.running:
                tell(f"Note: plan {short(each.plan)} is running, so its attempts may be ahead of its outcomes.")
            tables.add_plan(each, client.report(each.plan), client.records(each.plan, range(each.design.units)))
    output.result(json, {"file": str(file), "plans": [each.plan for each in statuses]}, lambda _: str(file))
