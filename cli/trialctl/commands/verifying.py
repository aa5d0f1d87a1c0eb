"""`export` and `verify`."""

from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import BadInput, CheckFailed
from ledgerd.terminal import tell
from trialctl.options import Json, Rehearse, StudyArgument


def export(
    file: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.zip")],
    study: StudyArgument = ".",
    no_evidence: Annotated[bool, typer.Option("--no-evidence", help="Leave out prompts and transcripts.")] = False,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Write all that an auditor needs: the whole log, its checkpoint, and this study's report and blobs."""
    from trialctl import launch, output, plans

    plan = plans.find(study, rehearse=rehearse)
    head = launch.connect().checkpoint(cosigned=True)
    for witness, problem in head.witness_problems.items():
        tell(f"Warning: the witness {witness} has not cosigned this checkpoint: {problem}")
    plan.export(file, evidence=not no_evidence)
    written = {"file": str(file), "plan": plan.digest, "verifier_key": head.verifier_key}
    output.result(json, written, lambda _: str(file))
    holds = "no prompts or answers" if no_evidence else "prompts and answers"
    tell(f"It holds {holds}. Give the auditor this key by another way:")
    tell(f"  {head.verifier_key}")


def verify(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE.zip]", help="An export. Without one, the ledger.")
    ] = None,
    key: Annotated[str | None, typer.Option(metavar="VKEY", help="The key that must have signed it.")] = None,
    since: Annotated[
        list[Path] | None,
        typer.Option(metavar="CHECKPOINT", help="A checkpoint, or an earlier export, that it must extend."),
    ] = None,
    witness: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A witness that must have cosigned it.")
    ] = None,
    regrade: Annotated[bool, typer.Option("--regrade", help="Run an export's deterministic graders again.")] = False,
    run_study_code: Annotated[
        bool, typer.Option("--run-study-code", help="With --regrade: its tests too, sandboxed.")
    ] = False,
    json: Json = False,
) -> None:
    """Check the chain, signatures, rules, blobs and verdict. Needs no daemon and no network."""
    from trialctl import audits, output

    if (regrade and file is None) or (run_study_code and not regrade):
        raise BadInput("--regrade needs an export, and --run-study-code needs --regrade.")
    trust = audits.trust_in(key, since or [], witness or [])
    found = audits.of_export(file, trust, regrade, run_study_code) if file else audits.of_ledger(trust)
    output.result(json, found, audits.describe)
    if not found.ok:
        raise typer.Exit(CheckFailed.exit_code)
