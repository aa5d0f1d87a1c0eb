"""`log`, `checkpoint`, `receipt` and `pin`."""

from typing import Annotated

import typer

from ledgerd.errors import CheckFailed
from ledgerd.terminal import inert
from trialctl.options import Json


def log(
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print each entry's exact bytes on a line.")] = False,
    json: Json = False,
) -> None:
    """Print the log. It holds no prompts or answers."""
    import msgspec

    from ledgerd.reporting.entries import entry_row
    from trialctl import launch, output

    all_entries = launch.connect().log_entries()
    if json:
        output.print_json([msgspec.Raw(entry) for entry in all_entries])
    elif jsonl:
        output.write_bytes(entry + b"\n" for entry in all_entries)
    else:
        lines = ("{:>6}  {}  {:<14}  {:<12}  {}".format(*entry_row(entry)).rstrip() for entry in all_entries)
        output.write_bytes(f"{inert(line)}\n".encode() for line in lines)


def checkpoint(
    key: Annotated[bool, typer.Option("--key", help="Print the key that verifies it instead.")] = False,
    json: Json = False,
) -> None:
    """Print the log's signed head. Keep one to notice a later rewrite."""
    from trialctl import launch, output

    head = launch.connect().checkpoint(cosigned=not key)
    if json:
        output.print_json(head)
    else:
        output.write(f"{head.verifier_key}\n" if key else head.note, None)


def receipt(
    index: Annotated[int, typer.Argument(metavar="SEQ", min=0, max=2**53, help="The entry's number.")],
    json: Json = False,
) -> None:
    """Print a proof that one entry is in the log. --json includes the entry."""
    from ledgerd.log import merkle, notes, proofs
    from trialctl import launch, output

    client = launch.connect()
    found, key = client.receipt(index), notes.VerifierKey.parse(client.checkpoint().verifier_key)
    try:
        head = notes.Checkpoint.open(found.note, key)
    except notes.BadNote as error:
        raise CheckFailed(f"The receipt's checkpoint is not valid: {error}.") from None
    if not merkle.check_inclusion(merkle.leaf_hash(found.entry.encode()), index, head.size, found.proof, head.root):
        raise CheckFailed(f"The daemon's proof for entry {index} does not hold. Run: trialctl verify")
    if json:
        output.print_json(found)
    else:
        output.write(proofs.receipt(index, found.proof, found.note), None)


def pin(
    anew: Annotated[bool, typer.Option("--anew", help="Accept a restored, replaced or rewritten ledger.")] = False,
    json: Json = False,
) -> None:
    """Check the ledger against the last checkpoint that this client saw, as every command does."""
    from trialctl import launch, output, pins

    head = pins.keep_pin(launch.unchecked_connection(launch.Need.READ), anew)
    output.result(json, head, lambda _: f"Pinned {head.origin} at size {head.size:,}.")
