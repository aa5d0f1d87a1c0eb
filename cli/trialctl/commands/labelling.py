"""`review packet`, `open`, `submit`, `adjudicate`, `finalize` and `status`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import BadInput, Refusal
from ledgerd.text.figures import count, short
from ledgerd.text.terminal import tell
from ledgerd_contracts.codes import Method, RaterKind
from ledgerd_contracts.views import LabellingOrder, PacketOrder
from trialctl.commands.deferred import lookup, output, packets, results
from trialctl.commands.options import Browser, Json, RaterName, Rehearse, StudyArgument

FLAGS_SHOWN = 20

Reference = Annotated[str, typer.Argument(metavar="STUDY", help="A study, or a packet's code.")]
Files = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", metavar="FILE", help=".json, .html (the offline page) or .csv. Repeatable."),
]
LabelsArgument = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="JSON or CSV. Without one, what the served page saved.")
]
Kind = Annotated[RaterKind | None, typer.Option(case_sensitive=False, help="Who made the labels.")]
Blind = Annotated[bool | None, typer.Option("--blind/--not-blind", help="Their statement: they knew no output's arm.")]
Relayed = Annotated[bool, typer.Option("--relayed", help="They are somebody else's, who had only the packet.")]


class Flagged(StrEnum):
    KEEP = "keep"
    OMIT = "omit"


def packet(
    study: StudyArgument = ".",
    files: Files = None,
    flagged: Annotated[Flagged | None, typer.Option(help="What to do with outputs that may show their arm.")] = None,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Blind a finished run's outputs, and write them out for raters.

    A plan has one packet. Running this again writes the same one.
    """
    packets.require_writable(files or [])
    client, status = lookup.find(study, rehearse, prefer="begun")
    made = client.make_packet(status.plan, PacketOrder(flagged.value if flagged else None))
    if made.packet is None:
        rows = [(each.unit, each.why) for each in made.flags[:FLAGS_SHOWN]]
        output.result(json, made, lambda _: output.table(("unit", "why it may give its arm away"), rows))
        tell(f"Flagged: {count(len(made.flags), 'output')}. No packet was made, and you must not rate these.")
        tell("Run this again with --flagged keep to show them to raters, or --flagged omit to count them as missing.")
        raise typer.Exit(Refusal.exit_code)
    packets.write_packet(client.packet(made.packet), files or [])
    view = client.review(status.plan)
    if flagged and view.review.flagged and view.review.flagged_omitted != (flagged is Flagged.OMIT):
        tell("Note: the packet was made before, so --flagged changes nothing.")
    output.result(json, view, packets.describe_review)
    tell("\n".join([*(f"Wrote {each}" for each in files or ()), packets.next_step(view)]))


def open_page(
    study: Reference = ".",
    rater: RaterName = None,
    adjudicate: Annotated[bool, typer.Option("--adjudicate", help="Show only the disagreements.")] = False,
    browser: Browser = True,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Get a one-time link to the labelling page, which saves to the daemon as you go."""
    if rater is None:
        raise BadInput("Say who will label, with --rater NAME.")
    client, found = packets.find_packet(study, rehearse, adjudicate)
    output.offer(client.labelling_link(found.digest, LabellingOrder(rater, adjudicate)), browser, json)


def submit(
    study: Reference = ".",
    file: LabelsArgument = None,
    rater: RaterName = None,
    kind: Kind = None,
    blind: Blind = None,
    relayed: Relayed = False,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Sign and record one rater's labels, for good."""
    study, file = _shifted(study, file)
    receipt = packets.hand_in(
        *packets.find_packet(study, rehearse), file, packets.Statement(rater, kind, blind, relayed)
    )
    output.result(json, receipt, lambda _: f"Recorded the labels of {receipt.rater} in entry {receipt.entry}.")
    awaited = f"Still awaited: {count(receipt.raters_awaited, 'rater')}."
    tell(awaited if receipt.raters_awaited else "All are in. The organizer goes on with: trialctl review status")


def adjudicate(
    study: Reference = ".",
    file: LabelsArgument = None,
    files: Files = None,
    rater: RaterName = None,
    method: Annotated[Method | None, typer.Option(case_sensitive=False, help="[default: third-party]")] = None,
    kind: Kind = None,
    blind: Blind = None,
    relayed: Relayed = False,
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Show the raters' disagreements, still blind. With FILE or --adjudicator, record the decisions."""
    study, file = _shifted(study, file)
    packets.require_writable(files or [])
    client, found = packets.find_packet(study, rehearse, adjudication=True)
    code = short(found.digest)
    if file or (rater and not files):
        stated = packets.Statement(rater, kind, blind, relayed, method or Method.THIRD_PARTY)
        receipt = packets.hand_in(client, found, file, stated)
        output.result(json, receipt, lambda _: f"Recorded the decisions of {receipt.rater} in entry {receipt.entry}.")
        tell("The organizer unblinds with: trialctl review finalize")
        return
    packets.write_packet(found, files or [])
    output.result(json, found, lambda _: "\n".join(map(str, files or ())) or packets.describe_disputes(found))
    tell(f"Decide in a file (-o FILE.html or .csv), or with: trialctl review open {code} --adjudicate --rater NAME")
    tell(f"Then record it with: trialctl review adjudicate {code} --adjudicator NAME [FILE]")
    tell("Add --relayed when you hand in somebody else's decisions.")


def _shifted(study: str, file: Path | None) -> tuple[str, Path | None]:
    """In a study's folder, the labels file may be given alone."""
    is_labels = file is None and Path(study).suffix.lower() in (".json", ".csv", ".tsv")
    return (".", Path(study)) if is_labels else (study, file)


def finalize(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Check the packet against the evidence, unblind once, and give the result."""
    client, status = lookup.find(study, rehearse, prefer="begun")
    client.finalize(status.plan)
    output.result(json, client.report(status.plan, in_full=json), results.summarize_report)


def status(study: StudyArgument = ".", rehearse: Rehearse = False, json: Json = False) -> None:
    """Show who has handed in labels, and what comes next."""
    client, found = lookup.find(study, rehearse, prefer="begun")
    view = client.review(found.plan)
    output.result(json, view, packets.describe_review)
    tell(packets.next_step(view))
