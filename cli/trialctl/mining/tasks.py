"""Writes a change's task, or finds that no fair one can be written.

A task is fair if an able engineer could pass the hidden tests with only it and the starting repository.
"""

import re
import unicodedata
from collections.abc import Sequence

from ledgerd.repositories.git import Git, GitError
from trialctl.mining.code import edits_of, listed, mentions, quoted
from trialctl.mining.commit_messages import Solution, description_of
from trialctl.mining.exact_texts import ExactText, exact_texts
from trialctl.mining.history import Change, Rejection, unreadable
from trialctl.mining.new_names import NewName, names_called, new_names

FRAMING = (
    "Make the following change in this repository. It may be described as if it had been made already, "
    "and existing tests may still expect the old behaviour."
)
NAMES_HEADING = "Tests that you cannot see will check it. They rely on these, so spell them exactly so:"
SHORT_MESSAGE_WORDS = 30
MAX_CALLED = 3
MAX_NAMES = 15
MAX_PRIVATE_NAMES = 2
MAX_TEXTS = 8
MAX_TEXT_LENGTH = 300
MAX_SLUG_LENGTH = 40
LINES_FOR_EACH_WORD = 15

_EMPTY_WORDS = re.compile(
    r"""(an?|the|to|of|in|on|for|with|when|and|or|is|are|be|it|its|this|that|from|by|as|at|so|now|also|some|more|new
    |fix\w*|bug\w*|issues?|problems?|updat\w+|chang\w+|improv\w+|tweak\w*|add(s|ed|ing)?|implement\w*|make|wip|misc
    |minor|small|various|several|few|stuff|things?|code|tests?|testing|docs?|clean\w*|up|work\w*|correct\w*|better
    |proper\w*|handling|logic|behaviou?r|functions?|methods?|edge|corner|cases?|supports?|format(ting)?|perf(ormance)?|release|version
    |again|broken|wrong|regression|feedback|review|lint\w*|typos?|v?\d+(\.\w+)+|\S+\.(py|[jt]s|go|rs|rb|java|c|md))""",
    re.X,
)
_CIRCUMSTANCE = re.compile(r"\S (when|if|for|with|without|on|to|from|after|before|by|as) |(?i:support)")
_WITHOUT_EXTENT = re.compile(r"(\w+: )?(loosen|relax|tighten|improve|enhance|adjust|tweak)", re.I)
_RESHAPING = re.compile(
    r"(\w+: )?(refactor|clean ?up|simplif|streamlin|reorgani[sz]|restructur|rework|rewrit|tidy|optimi[sz]|speed up"
    r"|(mov|extract)\w* (.* )?(logic|code|into (an? )?(own |separate )?(function|method|helper))\b"
    r"|faster|benchmark|document\b|bump|upgrade|.*\b(perf|performance|lint\w*|pre-commit|typing)\b"
    r"|(add|more|update|improve|fix)\w* (\w+ )?(tests?|coverage|typing)\b)",
    re.I,
)


def task_for(git: Git, change: Change) -> str | Rejection:
    """The text of task.md."""
    try:
        sources = edits_of(git, change.commit, change.solution, change.source_paths)
        tests = edits_of(git, change.commit, change.solution, change.test_paths)
    except GitError as error:
        return unreadable(change, error)
    added = [line for each in sources for line in each.added_lines]
    solution = Solution(added, "\n".join(each.before.text for each in sources))
    description = description_of(change.messages, solution)
    names = new_names(sources, tests)
    texts = [each for each in exact_texts(sources, tests) if not _is_given(each, description, names)]
    # Long tests pin down many details, though much of their length is scaffolding.
    size = len(added) + sum(len(each.added_lines) for each in tests if each.after.language != "data") // 3
    if objection := _too_vague(description, names, size) or _too_specific(description, names, texts):
        return Rejection(change.solution, *objection)
    needs = [f"- {each.description}" for each in names] + [f"- {_text_description(each)}" for each in texts]
    # Its author knew where the fault shows, as anyone who reports one does, and often saw no need to say it.
    called = names_called(sources, tests) if not names and len(description.split()) < SHORT_MESSAGE_WORDS else []
    if 0 < len(called) <= MAX_CALLED and not any(mentions(description, name) for name in called):
        description += f"\n\nThe change must show in calls of {listed([f'`{name}`' for name in called])}."
    return "\n\n".join([FRAMING, description, *([NAMES_HEADING, "\n".join(needs)] if needs else [])]) + "\n"


def case_id(change: Change) -> str:
    subject = description_of(change.messages, Solution([], "")).partition("\n")[0]
    plain = unicodedata.normalize("NFKD", subject).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall(r"[a-z0-9]+", plain.lower().replace("'", "")))
    if len(slug) > MAX_SLUG_LENGTH:
        slug = slug[: MAX_SLUG_LENGTH + 1].rpartition("-")[0]
    return f"{slug or 'change'}-{change.solution[:7]}"


def _too_vague(description: str, names: Sequence[NewName], size: int) -> tuple[str, str] | None:
    kind = "message says too little"
    words = re.findall(r"\w+(?:[.']\w+)*", description.lower())
    telling = {each for each in words if not _EMPTY_WORDS.fullmatch(each)}
    # "Add a median function" is enough, since the name says what it is to do.
    public = [each.name for each in names if not each.is_private]
    names_a_feature = any(_explains(description, name) for name in public) or any(
        len(word) > 4 and word in name.lower() for word in telling for name in public
    )
    credit = 3 * names_a_feature + bool(_CIRCUMSTANCE.search(description))
    if not telling or len(telling) + credit < 3:
        return "Its message does not say what is to change.", kind
    if len(telling) + 2 * credit < size / LINES_FOR_EACH_WORD:
        return f"Its message has only {len(words)} words, for a change of this size.", kind
    if _WITHOUT_EXTENT.match(description) and not credit and len(telling) < 8:
        return "Its message gives a direction, but not how far to go.", kind
    if _RESHAPING.match(description) and len(telling) < 15:
        return "Its message speaks of reshaping or testing the code, and not of what it should do.", kind
    return None


def _too_specific(description: str, names: Sequence[NewName], texts: Sequence[ExactText]) -> tuple[str, str] | None:
    private = {each.name: each for each in names if each.is_private}
    unexplained = [name for name, each in private.items() if each.is_callable and not _explains(description, name)]
    if len(private) > MAX_PRIVATE_NAMES or unexplained:
        return f"Its tests lean on the solution's own {quoted(list(private)[:4])}.", "tests use private names"
    if (count := len({each.name for each in names})) > MAX_NAMES:
        return f"Its tests need {count} new names, which is more than a task can explain.", "tests need many names"
    if len(texts) > MAX_TEXTS or any(len(each.text) > MAX_TEXT_LENGTH for each in texts):
        return "Its tests compare with more exact text than a task can give.", "tests need exact text"
    return None


def _explains(description: str, name: str) -> bool:
    """It has the name, or every word of it."""
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(parts) and all(part.lower() in description.lower() for part in parts)


def _is_given(text: ExactText, description: str, names: Sequence[NewName]) -> bool:
    return mentions(description, text.text) or any(each.name == text.text for each in names)


def _text_description(found: ExactText) -> str:
    text = quoted([found.text.replace("\n", "\\n")])
    if found.kind != "text":
        return f"{text}: {'an' if found.kind[0] == 'e' else 'a'} {found.kind} in `{found.path}`."
    values = " Angle brackets stand for values." * bool(re.search(r"<\w+>", found.text))
    return f"The text {text}.{values}"
