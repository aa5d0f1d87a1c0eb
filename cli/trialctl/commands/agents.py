"""`doctor`, `probe`, `trace show`, `plugins`, `plugin new` and `plugin check`."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from ledgerd.errors import BadInput, CheckFailed, Refusal
from ledgerd.text.terminal import tell
from ledgerd_contracts.codes import Isolation
from trialctl.commands.deferred import launch, lookup, output, signing, summaries
from trialctl.commands.options import Json, Rehearse, StudyArgument

PROBE_VALIDITY_MS = 3_600_000  # Its set-up may have to be built first.

Name = Annotated[str, typer.Argument(metavar="NAME")]


def doctor(json: Json = False) -> None:
    """Show which hosts, providers and sandboxes are available, and how to fix the others."""
    output.result(json, launch.connect(launch.Need.PLAN).doctor(), summaries.describe_findings)


def probe(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Check that a study's agent, hooks and MCP servers work in the sandbox, and cannot get out.

    It is free. A folder is frozen first, and the result is logged. Hooks and servers are the study's code,
    so to try them it signs for $0, if nobody has signed yet.
    """
    from ledgerd_contracts.views import UNTRIED

    client, status, _ = lookup.frozen(study, launch.Need.PLAN, rehearse=rehearse, expect=None, new_plan=True)
    result = client.probe(status.plan)
    if any(each.name == UNTRIED for each in result.checks) and not status.running:
        tell("Signing for $0, to start the study's image, hooks and MCP servers in the sandbox.")
        with suppress(Refusal):  # The finding says who can sign.
            signing.authorize(client, status, signing.Caps(0, PROBE_VALIDITY_MS), Isolation.SANDBOX)
            result = client.probe(status.plan)
    output.result(json, result, lambda _: summaries.describe_findings(result.checks))
    if not result.passed:
        raise typer.Exit(CheckFailed.exit_code)


def show_trace(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What the CLI printed.")],
    form: Annotated[
        Literal["claude", "codex", "gemini", "jsonl"],  # The parser also lets a plugin's through.
        typer.Option(
            "--format", parser=str, metavar="NAME", help="claude, codex, gemini, jsonl, or a plugin's reader."
        ),
    ],
    json: Json = False,
) -> None:
    """Read a saved stream. Needs no daemon."""
    from trialctl.exchange import streams

    transcript = streams.read_stream(file, form)
    output.result(json, streams.summary_of(transcript), lambda _: streams.describe_transcript(transcript))


class Kind(StrEnum):
    HOST = "host"
    AGENT = "agent"
    GRADER = "grader"


def list_plugins(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this one's options in full.")] = None,
    json: Json = False,
) -> None:
    """List the daemon's hosts, graders and sandboxes, and the plugins that it skipped."""
    from msgspec.structs import replace

    from ledgerd.text.toml import nearest

    found = launch.connect(launch.Need.PLAN).plugins()
    chosen = [each for each in found.plugins if name in (None, each.name)]
    for problem in found.skipped:
        tell(f"Warning: {problem}")
    if name and not chosen:
        raise BadInput(f"The daemon has no plugin `{name}`. {nearest(name, {each.name for each in found.plugins})}")
    rows = [
        (
            each.kind,
            each.name,
            each.version or "-",
            f"{each.distribution} {each.release}",
            ", ".join(option.name for option in each.options),
        )
        for each in chosen
    ]
    options = [
        (
            each.kind,
            option.name,
            option.type,
            "required" if option.required else "-" if option.default is None else output.as_json(option.default),
        )
        for each in chosen
        for option in each.options
    ]
    tables = [output.table(("kind", "name", "version", "from", "options"), rows)]
    tables += [output.table(("kind", "option", "takes", "default"), options)] if name and options else []
    output.result(json, replace(found, plugins=chosen), lambda _: "\n\n".join(tables))


def new(
    name: Name,
    kind: Annotated[
        Kind, typer.Option(case_sensitive=False, help="A `host` asks a model, and an `agent` host runs a CLI.")
    ],
    json: Json = False,
) -> None:
    """Write an installable package with a working plugin and its tests into ./NAME."""
    from trialctl import scaffolding

    files = scaffolding.write_package(name, kind)
    steps = [f"pip install -e './{name}[test]'", f"pytest {name}", f"trialctl plugin check {name}"]
    steps.append(f"trialctl submit {name}/example --rehearse" + " --max-usd 0" * (kind is Kind.AGENT))
    output.result(json, {"folder": name, "files": files}, lambda _: "\n  ".join([f"Wrote {name}. Next:", *steps]))


def check(name: Name, json: Json = False) -> None:
    """Run the conformance kit on a host or grader that is installed here. It is free, and needs no daemon."""
    from ledgerd.conformance.checks import check_plugin

    tell(f"Checking `{name}`, which can take a minute or two.")
    found = check_plugin(name)
    rows = [
        ("FAILED" if each.outcome == "failed" else each.outcome, each.kind, each.name, each.detail) for each in found
    ]
    ok = not any(each.outcome in ("failed", "skipped") for each in found)
    output.result(json, {"ok": ok, "checks": found}, lambda _: output.table(("", "", "", ""), rows))
    if not ok:
        raise typer.Exit(CheckFailed.exit_code)
