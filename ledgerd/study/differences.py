"""What sets each candidate apart from the control, for `plan` to show."""

import difflib
from collections.abc import Iterator, Mapping

from ledgerd.study.draft import Draft, Treatment
from ledgerd.study.template import as_text
from ledgerd.study.wording import text_of

SHOWN_FILES = 20
SHOWN_LINES = 12
COMPARED_LINES = 20_000


def differences(draft: Draft) -> dict[str, list[str]]:
    """Each item is a heading, with any changed lines below it."""
    (_, control), *candidates = draft.settings.arms
    theirs, found = _texts(draft.treatments[0], draft.contents), {}
    for (name, own), treatment in zip(candidates, draft.treatments[1:], strict=True):
        before, after = draft.settings.host | control, draft.settings.host | own
        items = [
            f"{key}: {_shown(before.get(key))} becomes {_shown(after.get(key))}"
            for key in sorted(before | after)
            if before.get(key) != after.get(key)
        ]
        if treatment.replaces_agent_files != draft.treatments[0].replaces_agent_files:
            items.append(f"each case's own agent files: {'replaced' if treatment.replaces_agent_files else 'kept'}")
        items += _text_changes(theirs, _texts(treatment, draft.contents))
        found[name] = items[:SHOWN_FILES] + [f"and {len(items) - SHOWN_FILES} more"] * (len(items) > SHOWN_FILES)
    return found


def _shown(value: object) -> str:
    return "the default" if value is None else " ".join(as_text(value).split())[:80]


def _texts(treatment: Treatment, contents: Mapping[str, bytes]) -> dict[str, str]:
    own = {
        "instructions": treatment.instructions,
        "prompt template": treatment.prompt_template,
        "inlined skill": treatment.inlined,
    }
    texts = {name: text for name, text in own.items() if text}
    for path, file in treatment.files.items():
        text = f"(a link to {file.link})" if file.link else text_of(contents[file.sha256])
        texts[path] = f"(binary, {file.sha256[:12]})" if text is None else text
    return texts


def _text_changes(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name in (name for name in sorted({*before, *after}) if before.get(name) != after.get(name)):
        old, new = (each.get(name, "").splitlines()[:COMPARED_LINES] for each in (before, after))
        lines = [line[:160] for line in list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:] if line[0] != "@"]
        added = sum(line.startswith("+") for line in lines)
        how = "added" if name not in before else "removed" if name not in after else "changed"
        more = [f"(and {len(lines) - SHOWN_LINES} more lines)"] * (len(lines) > SHOWN_LINES)
        yield "\n".join([f"{name}: {how}, lines +{added} -{len(lines) - added}", *lines[:SHOWN_LINES], *more])
