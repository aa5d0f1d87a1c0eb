"""`demo` and `init`."""

import re
import shlex
import shutil
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ledgerd.errors import BadInput
from ledgerd.terminal import tell
from trialctl.commands import reporting, running, verifying
from trialctl.options import Json

TEMPLATES = Path(__file__).parent.parent / "templates"
DEMO_CAP_MICROUSD = 250_000


class Template(StrEnum):
    PROMPT = "prompt"
    SKILL = "skill"
    CODING = "coding"
    TOOL_WORLD = "tool-world"
    REVIEW = "review"


# Rehearsing an agent runs its commands, which takes a signature even though it is free.
_CAPS = {
    Template.PROMPT: ("", 1),
    Template.SKILL: (" --max-usd 0", 10),
    Template.CODING: (" --max-usd 0", 10),
    Template.TOOL_WORLD: ("", 1),
    Template.REVIEW: ("", 1),
}


def demo(json: Json = False) -> None:
    """See a whole trial, free: no key, and nothing left behind but its report."""
    from ledgerd.home import client_folder, private_folder
    from trialctl.stage import throwaway_ledger

    study = TEMPLATES / "prompt"
    tell("Two prompts sort 12 support tickets, twice each, under a signed cap of $0.25.")
    tell("A scripted provider plays the model, on a throwaway ledger, so no real money is spent.\n")
    page = client_folder() / "demo.html"
    with throwaway_ledger(study / "rehearsal.toml") as folder:
        copy = str(shutil.copytree(study, folder / "study"))
        running.submit(copy, DEMO_CAP_MICROUSD, json=json)
        if not json:
            print()
            verifying.verify()
        tell("\nStart a study of your own with `trialctl init my-study`, or open this one's full report:")
        reporting.report(copy, file=private_folder(page.parent) / page.name)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it does not exist.")],
    template: Annotated[Template, typer.Option(help="What is on trial.")] = Template.PROMPT,
    json: Json = False,
) -> None:
    """Start a study from a working example."""
    from trialctl import output

    source = TEMPLATES / template
    names = sorted(
        str(path.relative_to(source))
        for path in source.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    )
    try:
        if taken := [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]:
            raise BadInput(
                "this file exists, so nothing was written. Choose another folder.", file=str(folder / taken[0])
            )
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = (source / name).read_text()
            (folder / name).write_text(_renamed(text, folder) if name == "study.toml" else text)
    except OSError as error:
        raise BadInput(f"cannot write here: {error.strerror}.", file=str(folder)) from None
    where = shlex.quote(str(folder))
    rehearsal_cap, cap = _CAPS[template]
    steps = [
        (f"trialctl submit {where} --rehearse{rehearsal_cap}", "try it free, against the scripted provider"),
        (f"trialctl plan {where}", "check your edits and see the cost"),
        (f"trialctl submit {where} --max-usd {cap}", "run it for real"),
    ]
    written = ", ".join(dict.fromkeys(name.partition("/")[0] for name in names))
    text = f"Wrote {written} in {folder}. Next:\n\n{output.table(('', ''), steps)}"
    output.result(json, {"folder": str(folder), "files": names}, lambda _: text)


def _renamed(study_toml: str, folder: Path) -> str:
    name = "-".join(re.findall(r"\w+", folder.resolve().name))[:64] or "study"
    return re.sub(r'(?m)^name = ".*"', f'name = "{name}"', study_toml, count=1)
