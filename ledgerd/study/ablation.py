"""The file that an ablation takes apart, and the version of it that each unit is given."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from hashlib import sha256

from msgspec.structs import replace

from ledgerd.core.section_design import sections_of_unit
from ledgerd.core.state import PlanState
from ledgerd.study.draft import Ablation, Draft, Treatment
from ledgerd.study.texts import inlined_form, text_of
from ledgerd.text.toml import decode_text

INSTRUCTIONS, INLINED = "(instructions)", "(inlined skill)"


def with_its_sources(name: str) -> list[str]:
    """A study's name, and those of the studies from which `ablate` and `trim` would have written it."""
    stem, _, ending = name.rpartition("-")
    return [name, *{"ablation": [stem], "trimmed": [f"{stem}-ablation", stem]}.get(ending, [])]


def row_name(row: int) -> str:
    return f"row-{row + 1}"


def places_of(treatment: Treatment, text: str) -> list[str]:
    """Wherever an arm has this very text. A link such as CLAUDE.md to AGENTS.md gives it two paths."""
    digest = sha256(text.encode()).hexdigest()
    places = [path for path, file in treatment.files.items() if file.sha256 == digest]
    places += [INSTRUCTIONS] * (treatment.instructions == _as_instructions(text))
    return places + [INLINED] * (_as_inlined(text) in treatment.inlined)


def _as_instructions(text: str) -> str:
    return decode_text(text.encode(), "")


def _as_inlined(text: str) -> str:
    return inlined_form(text_of(text.encode()) or "")


def with_sections(whole: Treatment, ablation: Ablation, kept: Sequence[bool]) -> tuple[Treatment, dict[str, bytes]]:
    """Also gives the content of its new file."""
    before, after = ablation.text(), ablation.text(kept)
    places, digest = places_of(whole, before), sha256(after.encode()).hexdigest()
    treatment = replace(
        whole,
        instructions=_as_instructions(after) if INSTRUCTIONS in places else whole.instructions,
        inlined=whole.inlined.replace(_as_inlined(before), _as_inlined(after)),
        files={path: replace(file, sha256=digest) if path in places else file for path, file in whole.files.items()},
    )
    return treatment, {digest: after.encode()}


def given_to(
    draft: Draft, plan: PlanState, unit: int, contents: Mapping[str, bytes] | None = None
) -> tuple[Treatment, Mapping[str, bytes]]:
    """What a unit of any plan is given, with the contents of the study's files and its own."""
    treatment, shared = draft.treatments[unit % len(draft.treatments)], draft.contents if contents is None else contents
    if draft.settings.ablation is None:
        return treatment, shared
    treatment, own = with_sections(treatment, draft.settings.ablation, sections_of_unit(plan, unit))
    return treatment, ChainMap(own, shared)  # type: ignore[arg-type]  # It is only read.


def sections_left_out(draft: Draft, plan: PlanState, unit: int) -> list[str] | None:
    if (ablation := draft.settings.ablation) is None:
        return None
    return [title for title, has in zip(ablation.titles, sections_of_unit(plan, unit), strict=True) if not has]
