"""Reads `[ablation]`: the study's one arm becomes the rows of a design."""

from msgspec.structs import replace

from ledgerd.core.section_design import MOST_SECTIONS, rows_for
from ledgerd.errors import BadInput
from ledgerd.study.ablation import places_of, row_name
from ledgerd.study.draft import Ablation, Settings, Treatment
from ledgerd.study.settings import AblationSection, SplitAt
from ledgerd.text.figures import count
from ledgerd.text.toml import decode_text
from trialctl.study.folder import Folder
from trialctl.study.sections import USUAL_GROUPS, Document

MAX_BYTES = 2**20
KEY = ("ablation", "file")


def split(data: bytes, label: str, section: AblationSection) -> tuple[Ablation, list[str]]:
    """Also gives notes on how it was split."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"an ablation takes a file of up to {MAX_BYTES >> 20} MB.", file=label)
    if "\0" in decode_text(data, label):
        raise BadInput("this is not a text file.", file=label)
    document, by_items = Document(data.decode()), section.split_at is SplitAt.LIST_ITEMS
    if by_items and section.level:
        raise BadInput("a level is for headings, so it cannot go with list items.", key=("ablation", "level"))
    level = section.level or document.usual_level()
    pieces, noun = (document.at_list_items(), "list item") if by_items else (document.at_headings(level), "section")
    if len(pieces) < 2:
        message = f"it has {count(len(pieces), noun)}, and an ablation needs at least 2. {_other_ways(document)}"
        raise BadInput(message, code="too_few_sections", file=label)
    groups = section.max_sections or (MOST_SECTIONS if len(pieces) <= MOST_SECTIONS else USUAL_GROUPS)
    note = (
        f"The file has {count(len(pieces), noun)}, so neighbours are tried together, in {groups} groups. "
        f"`max_sections` sets how many, up to {MOST_SECTIONS}."
    )
    return document.ablation(pieces, groups), [note] * (len(pieces) > groups)


def _other_ways(document: Document) -> str:
    ways = []
    if (items := len(document.at_list_items())) > 1:
        ways.append(f"`trialctl ablate --list-items` would try its {items:,} list items.")
    if (sections := len(document.at_headings(level := document.usual_level()))) > 1:
        ways.append(f"`trialctl ablate --level {level}` would try its {sections:,} sections.")
    return " ".join(ways) or "Give its parts headings, or compare it as a whole with an arm that lacks it."


def as_rows(
    folder: Folder, section: AblationSection, settings: Settings, treatments: list[Treatment]
) -> tuple[Settings, list[Treatment]]:
    if len(treatments) != 1:
        raise BadInput("an ablation has one arm, which is given the whole file.", key=("arms",))
    ablation, _ = split(folder.read(section.file, KEY), folder.label(section.file), section)
    if not places_of(treatments[0], ablation.text()):
        raise BadInput(f"the arm is not given the text of `{section.file}`.", key=KEY)
    rows = rows_for(len(ablation.titles))
    arms = [(row_name(row), settings.arms[0][1]) for row in range(rows)]
    return replace(settings, arms=arms, ablation=ablation), treatments * rows
