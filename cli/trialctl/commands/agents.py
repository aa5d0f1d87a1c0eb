"""`doctor`, `probe` and `trace show`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import CheckFailed
from trialctl.options import Json, Rehearse, StudyArgument


class StreamFormat(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    JSONL = "jsonl"


def doctor(json: Json = False) -> None:
    """Show which hosts, providers and sandboxes are available, and how to fix the others."""
    from trialctl import launch, output, summaries

    output.result(json, launch.connect(launch.Need.PLAN).doctor(), summaries.describe_findings)


def probe(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Check that a study's agent works in the sandbox, and cannot get out.

    It is free and runs none of the study's code. A folder is frozen first, and the result is logged.
    """
    from trialctl import launch, output, references, summaries

    client, status, _ = references.frozen(study, launch.Need.PLAN, rehearse=rehearse, expect=None, new_plan=True)
    result = client.probe(status.plan)
    output.result(json, result, lambda _: summaries.describe_findings(result.checks))
    if not result.passed:
        raise typer.Exit(CheckFailed.exit_code)


def show_trace(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What the CLI printed.")],
    form: Annotated[StreamFormat, typer.Option("--format", help="Whose stream it is.")],
    json: Json = False,
) -> None:
    """Read a saved stream. Needs no daemon."""
    from trialctl import output, traces

    transcript = traces.read_stream(file, form)
    output.result(json, traces.summary_of(transcript), lambda _: traces.describe_transcript(transcript))
