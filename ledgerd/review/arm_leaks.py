"""Signs by which an output gives its arm away: its arm's name, or its own words, files or model."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath

from ledgerd.review.outputs import Outputs
from ledgerd.study.draft import Draft, Treatment
from ledgerd.study.texts import text_of
from ledgerd_contracts.reviews import BlindOutput

QUOTE_WORDS = 5
SHORTEST_LINE_WORDS = 2
# Scripts that are written without spaces count a character as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")

# An arm with such a name, or with one of a letter or two, would have every other sentence flagged.
_EVERYDAY = frozenset(
    {"new", "old", "with", "without", "before", "after", "off", "yes", "none", "one", "two", "first", "second"}
    | {"base", "main", "default", "current", "test", "true", "false"}
)

Phrase = tuple[str, ...]


def _words(text: str) -> Phrase:
    return tuple(_WORD.findall(re.sub(r"\\[nt]", " ", text).casefold()))


def _runs(words: Phrase, lengths: set[int]) -> set[Phrase]:
    return {words[at : at + length] for length in lengths for at in range(len(words) - length + 1)}


def _text_of_arm(treatment: Treatment, draft: Draft) -> str:
    files = (text_of(draft.contents.get(file.sha256, b"")) or "" for file in treatment.files.values())
    template = re.sub(r"\{\{[^{}]*\}\}", "\n", treatment.prompt_template or "")
    return "\n".join([treatment.instructions, treatment.inlined, template, *files])


def _quotes(text: str) -> set[Phrase]:
    sentences = map(_words, re.split(r"\n|[.!?] ", text))
    short = {each for each in sentences if SHORTEST_LINE_WORDS <= len(each) < QUOTE_WORDS}
    return short | _runs(_words(text), {QUOTE_WORDS})


def _file_names(treatment: Treatment) -> Iterator[str]:
    for path in map(PurePosixPath, treatment.files):
        yield from (str(path), path.name, *[path.parent.name] * (path.name == "SKILL.md"))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", re.sub(r"\\n", "\n", text)).casefold().replace("_", " ")


def names_arm(arm: str, shown: str, given: str) -> bool:
    """Anywhere, unless it is an everyday word or the task has it. Then it must stand as a label does."""
    name, text = _words(_plain(arm)), _plain(shown)
    if name not in _runs(words := _words(text), {len(name)}):
        return False
    whole = " ".join(name)
    is_short = (len(whole) < 3 and whole.isascii() and whole.isalpha()) or whole.isdigit()
    if not (is_short or whole in _EVERYDAY or name in _runs(_words(_plain(given)), {len(name)})):
        return True
    if words[: len(name)] == name and not is_short:
        return True
    spelt = r"\W{0,3}".join(map(re.escape, name))
    heading = rf"^[ \t#>*`\[(]{{0,8}}{spelt}[ *`]{{0,4}}(?:[:\]\u2013\u2014]|- |\r?$)"
    tagged = rf"(?<!\S)\[{spelt}\]|\b(?:arm|variant|condition)[ *\"]{{0,4}}[:=][ *\"]{{0,4}}{spelt}\b"
    # A bare `yes` or `A` is more likely the answer.
    return words != name and re.search(f"{heading}|{tagged}", text, re.M) is not None


class ArmLeaks:
    def __init__(self, outputs: Outputs) -> None:
        self._outputs, draft = outputs, outputs.draft
        texts = [_text_of_arm(each, draft) for each in draft.treatments]
        said = [_runs(_words(text), set(range(1, QUOTE_WORDS + 1))) for text in texts]
        named = [
            {_words(name): f"names its file {name}" for name in _file_names(treatment)}
            | {_words(model): f"names its model {model}" for model in arm.models}
            | {_words(each): "names its arm" for each in (f"{arm.name} arm", f"arm {arm.name}")}
            for treatment, arm in zip(draft.treatments, outputs.plan.design.arms, strict=True)
        ]
        # What every arm has tells nothing.
        self._signs = [
            {each: f'quotes its arm: "{" ".join(each)}"' for each in _quotes(text) if not all(each in s for s in said)}
            | {each: why for each, why in names.items() if each and not all(each in other for other in named)}
            for text, names in zip(texts, named, strict=True)
        ]
        self._lengths = [set(map(len, each)) for each in self._signs]

    def found_in(self, output: BlindOutput, unit: int) -> str | None:
        arm = unit % len(self._signs)
        shown = "\n".join([output.text, *output.changes, *output.changes.values()])
        given = "\n".join([output.task, *self._outputs.case(unit).workspace])
        found = _runs(_words(shown), self._lengths[arm]) & self._signs[arm].keys()
        found -= _runs(_words(given), self._lengths[arm]) if found else set()
        if found:
            return self._signs[arm][max(found, key=lambda each: (len(each), each))]
        name = self._outputs.plan.design.arms[arm].name
        return "names its arm" if self._outputs.format > 1 and names_arm(name, shown, given) else None
