"""`ablate` and `trim`."""

from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import BadInput
from ledgerd.text.terminal import tell
from trialctl.commands.deferred import lookup, output
from trialctl.commands.options import Json, Rehearse


def ablate(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A study's folder. It is never changed.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="An instruction file or skill that an arm has.")],
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The study to write.")],
    list_items: Annotated[bool, typer.Option("--list-items", help="Split at list items, not at headings.")] = False,
    level: Annotated[int | None, typer.Option(min=1, max=6, metavar="N", help="Split at headings down to N.")] = None,
    max_sections: Annotated[
        int | None, typer.Option(min=2, max=31, metavar="N", help="Group neighbours into at most so many.")
    ] = None,
    repetitions: Annotated[
        int | None, typer.Option(min=1, max=10_000, metavar="N", help="[default: enough for 240 attempts]")
    ] = None,
    arm: Annotated[str | None, typer.Option(metavar="NAME", help="Whose version. [default: the candidate's]")] = None,
    json: Json = False,
) -> None:
    """Write a study that finds which sections of an instruction file earn their place.

    It calls no model, and says how many attempts the study takes and what they can find.
    """
    from ledgerd.study.holdout import Side
    from trialctl.ablation.ablate import ablate, splitting_of

    splitting = splitting_of(list_items, level, max_sections)
    result, text = ablate(lookup.read_study(study, Side.BOTH), file, folder, arm, splitting, repetitions)
    for note in result.notes:
        tell(f"Note: {note}")
    output.result(json, result, lambda _: text)


def trim(
    study: Annotated[str, typer.Argument(metavar="DIR", help="The folder that `ablate` wrote.")] = ".",
    rehearse: Rehearse = False,
    json: Json = False,
) -> None:
    """Propose a shorter file from a finished ablation, with the study that would confirm it.

    `submit` and `watch` do this by themselves when they are given the folder. It writes over nothing.
    """
    from trialctl.ablation.trim import describe, trim
    from trialctl.study.reader import study_folder

    if (folder := study_folder(study)) is None:
        raise BadInput("give the folder that `trialctl ablate` wrote, since the proposal goes there.", file=study)
    client, status = lookup.find(study, rehearse, prefer="begun")
    output.result(json, trim(folder, status, client.report(status.plan, False)), describe)
