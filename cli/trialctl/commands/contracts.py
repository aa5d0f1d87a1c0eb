"""`contract check`, `lint` and `explain`. None needs a daemon."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from ledgerd.errors import BadInput, CheckFailed
from trialctl.commands.deferred import output
from trialctl.commands.options import Json

ContractFile = Annotated[Path, typer.Argument(metavar="CONTRACT", help="In JSON or TOML.")]
FORMAT_HELP = "claude, codex, otlp or spans. By default the file's content decides."


def check(
    contract: ContractFile,
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="A saved stream, OTLP JSON, spans, or `show --json`.")],
    form: Annotated[str | None, typer.Option("--format", help=FORMAT_HELP)] = None,
    json: Json = False,
) -> None:
    """Judge a trace. Exits 1 unless the contract passes."""
    from ledgerd_plugins import trace_contracts
    from ledgerd_plugins.graders import tool_effects
    from trialctl.exchange import streams

    with _document(contract) as document:
        parsed = trace_contracts.parse(document)
    try:
        found = streams.read_trace(trace, form)
        spans = tool_effects.annotated(found.spans, tool_effects.actions_of(found.spans, {}, found.changes))
        verdict = trace_contracts.evaluate(parsed, spans, run=found.run, complete=found.complete)
    except trace_contracts.TraceError as error:
        raise BadInput(f"this is not a usable trace: {error}", file=str(trace)) from None
    lines = [
        f"{verdict.name}: {verdict.status}, score {verdict.score:.2f}",
        output.table(("", ""), [(status, label) for label, status in verdict.rules.items()]),
        *(
            f"{each.rule}{f' (span {each.span_id})' if each.span_id else ''}: {each.reason}"
            for each in verdict.violations
        ),
        *(f"Assumed: {each}" for each in verdict.assumptions),
    ]
    output.result(json, verdict, lambda _: "\n".join(lines))
    if verdict.status != "pass":
        raise typer.Exit(CheckFailed.exit_code)


def lint(contract: ContractFile, json: Json = False) -> None:
    """Find contradictions and likely mistakes. Exits 1 on an error, and 0 on warnings."""
    from ledgerd_plugins import trace_contracts

    with _document(contract) as document:
        findings = trace_contracts.lint(document)
    lines = [f"{each.level} {each.code} at {each.path}: {each.message}" for each in findings]
    output.result(json, findings, lambda _: "\n".join(lines) or "No findings.")
    if any(each.level == "error" for each in findings):
        raise typer.Exit(CheckFailed.exit_code)


def explain(contract: ContractFile, json: Json = False) -> None:
    """Say in words what a contract demands."""
    from ledgerd_plugins import trace_contracts

    with _document(contract) as document:
        text = trace_contracts.explain(document)
    output.result(json, {"explanation": text}, lambda _: text.rstrip())


@contextmanager
def _document(file: Path) -> Iterator[dict[str, Any]]:
    from ledgerd.text.toml import decode_text
    from ledgerd_plugins import trace_contracts
    from trialctl.exchange.streams import read_file

    text, suffix = decode_text(read_file(file), str(file)), file.suffix.lower()
    try:
        yield trace_contracts.load(text, "json" if suffix == ".json" else "toml" if suffix == ".toml" else None)
    except trace_contracts.ContractError as error:
        message = f"{error.path}: {error.message}" if error.path else error.message
        raise BadInput(message, file=str(file), line=error.line) from None
