"""`log`, `checkpoint` and `verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledgerd.errors import BadInput, CheckFailed
from trialctl.options import Json

if TYPE_CHECKING:
    from ledgerd.audit.verification import Verification

_CHECKS = {
    "chain": "every entry is canonical and holds the hash of the one before",
    "tree": "the entries give the checkpoint's size and root",
    "signature": "the ledger's key signed the checkpoint",
    "rules": "every entry is what the rules allow: authorized, within its caps, at most once",
    "blobs": "every prompt, answer and reason matches its digest",
    "consistency": "the log extends the earlier checkpoint",
}


def log(
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print each entry's exact bytes on a line.")] = False,
    json: Json = False,
) -> None:
    """Print the log. It holds no prompts or answers."""
    import msgspec

    from trialctl import entries, launch, output

    all_entries = launch.connect().log_entries()
    if json:
        output.print_json([msgspec.Raw(entry) for entry in all_entries])
    elif jsonl:
        sys.stdout.buffer.writelines(entry + b"\n" for entry in all_entries)
        sys.stdout.buffer.flush()
    else:
        for entry in all_entries:
            output.say(entries.describe_entry(entry))


def checkpoint(
    key: Annotated[bool, typer.Option("--key", help="Print the key that verifies it instead.")] = False,
    json: Json = False,
) -> None:
    """Print the log's signed head. Keep one to notice a later rewrite."""
    from trialctl import launch, output

    head = launch.connect().checkpoint()
    if json:
        output.print_json(head)
    else:
        sys.stdout.buffer.write((f"{head.verifier_key}\n" if key else head.note).encode())


def verify(
    key: Annotated[str | None, typer.Option(metavar="VKEY", help="The key that must have signed it.")] = None,
    since: Annotated[
        Path | None, typer.Option(metavar="CHECKPOINT", help="A file with a checkpoint that it must extend.")
    ] = None,
    json: Json = False,
) -> None:
    """Check the chain, tree, signature and blobs, and replay the rules.

    Reads the ledger's file itself, and needs no daemon.
    """
    from ledgerd.audit.verification import verify_ledger
    from ledgerd.home import Home
    from ledgerd.log.notes import BadNote, VerifierKey
    from ledgerd.toml import decode_text
    from trialctl import output

    database = Home.from_environment().database
    if not database.exists():
        raise BadInput("there is no ledger here to verify. Check LEDGERD_HOME.", file=str(database))
    try:
        trusted = None if key is None else VerifierKey.parse(key.strip())
        earlier = None if since is None else decode_text(since.read_bytes(), str(since)).strip() + "\n"
    except BadNote as error:
        raise BadInput(f"--key: {error}. A ledger's owner gets it with: trialctl checkpoint --key") from None
    except OSError as error:
        raise BadInput(f"cannot read this file: {error.strerror}.", file=str(since)) from None
    verification = verify_ledger(database, trusted, earlier)
    output.result(json, verification, _describe)
    if not verification.ok:
        raise typer.Exit(CheckFailed.exit_code)


def _describe(verification: "Verification") -> str:
    if not verification.ok:
        return f"FAILED {verification.failed_check}: {verification.problem}."
    noun = "entry" if verification.entries == 1 else "entries"
    lines = [f"ok  {check}: {_CHECKS[check]}" for check in verification.passed]
    lines.append(f"Verified {verification.entries:,} {noun}, signed by {verification.verifier_key}")
    if not verification.key_was_given:
        lines.append("That key comes from the log itself. To authenticate the signer, give --key.")
    return "\n".join(lines)
