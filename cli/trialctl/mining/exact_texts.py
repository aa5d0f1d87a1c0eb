"""The strings that a solution introduces and its tests spell out: messages, flags, keys and values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from trialctl.mining.code import Edit, Literal, mentions

_PLACEHOLDER = re.compile(r"[$#]?\{[^{}\n]*\}|%(?:\(\w+\))?[-+#0-9.*]*[a-zA-Z]")
_FLAG = re.compile(r"--[A-Za-z][\w-]*|-[a-z][\w-]*|-[A-Z]")
_LEAST_SHARED = 12
_MOST_COMPARED = 2000


@dataclass(frozen=True)
class ExactText:
    text: str  # With <name> where a value goes.
    path: str
    kind: str


def exact_texts(sources: Sequence[Edit], tests: Sequence[Edit]) -> list[ExactText]:
    expected = list(dict.fromkeys(text for edit in tests for text in _expected(edit)))
    earlier = [each.text for edit in sources for each in edit.before.literals]
    known = "\0".join(
        [*map(_template, earlier), *(edit.before.text for edit in sources if edit.before.language == "data")]
    )
    old_words = {*earlier, *(each.text for edit in tests for each in edit.before.literals)}
    found: dict[str, ExactText] = {}
    for edit in sources:
        for literal in edit.added_literals:
            text, path = literal.text.strip(), edit.after.path
            if literal.text in earlier or _is_reference(edit, literal) or not re.search(r"[^\W\d_]", text):
                continue
            if re.fullmatch(r"[\w.:/-]+", text):
                if _FLAG.fullmatch(text) or text not in old_words:
                    found |= {each.text: each for each in _word(text, edit, literal, expected)}
            elif shown := _phrase(literal.text, expected, known):
                found[shown.strip()] = ExactText(shown.strip(), path, "text")
    return list(found.values())


def _expected(edit: Edit) -> Iterator[str]:
    if edit.after.language == "data":
        yield from set(edit.after.text.splitlines()) - set(edit.before.text.splitlines())
    for literal in edit.added_literals:
        before = edit.after.bare[max(0, literal.start - 60) : literal.start]
        # The title of a test, and what it prints when it fails, are compared with nothing.
        if not re.search(r"\b(it|test|describe|t\.(Run|Errorf?|Fatalf?|Logf?|Skipf?))\(\s*$|\b(reason|id)=$", before):
            yield re.sub(r"\\([^\w\s])", r"\1", literal.text)


def _is_reference(edit: Edit, literal: Literal) -> bool:
    """An import, a type or an entry of `__all__`."""
    code = edit.after
    line = code.bare[code.bare.rfind("\n", 0, literal.start) + 1 : literal.start]
    if code.language == "go" and re.search(r"import \([^)]*$", code.bare[: literal.start]):
        return True
    if code.language == "python" and re.search(r"__all__[^\])]*$", code.bare[: literal.start]):
        return True
    return re.search(r"\b(import|from|require\(|include|typeof .*=|cast\()\s*$", line) is not None


def _word(text: str, edit: Edit, literal: Literal, expected: Sequence[str]) -> Iterator[ExactText]:
    path = edit.after.path
    flag = text if _FLAG.fullmatch(text) else f"--?{re.escape(text)}"
    # A parser may be given the name without its dashes. Tests that give it themselves declare their own flag.
    is_declared = edit.after.bare[: literal.start].rstrip()[-1:] in ("(", ",") and text not in expected
    for each in expected if is_declared or _FLAG.fullmatch(text) else ():
        if used := re.search(rf"(?<!\S){flag}(?![\w-])", each):
            yield ExactText(used[0], path, "command-line flag")
            return
    is_odd = re.search(r"[_\d-]|.[A-Z]", text) is not None
    if text.lower() in ("true", "false", "null", "none", "nil") or (not is_odd and text in edit.before.words):
        return
    if len(text) > 1 and any(each.strip() == text or (is_odd and mentions(each, text)) for each in expected):
        before, after = edit.after.bare[: literal.start][-20:], edit.after.bare[literal.end :][:3]
        is_key = re.search(r"(\w\[|\.(get|pop|setdefault)\()$", before) or (
            re.search(r"[{,]\s*$", before) and after[:1] == ":"
        )
        kind = "environment variable" if re.search(r"(?i)env", before) else "key" if is_key else "value"
        yield ExactText(text, path, kind)
    elif len(text) > 1 and any(re.search(rf"\d ?{re.escape(text)}\b", each) for each in expected):
        yield ExactText(text, path, "text")


def _phrase(text: str, expected: Sequence[str], known: str) -> str | None:
    """As much of the text as the tests need, if they need any part that is new."""
    pieces = [each for each in re.split(r"<\w+>", _template(text)) if re.search(r"[^\W\d_]{2}", each)]
    parts = []
    for piece in (each for each in pieces if each not in known):
        for each in expected:
            if (len(piece) > 3 and piece in each) or (len(piece.strip()) > 3 and piece.strip() in each):
                return _template(text)
            shared = _shared(piece, each)
            if shared and shared not in known:
                parts.append((shared, each))
    if not parts:
        return None
    if all(whole.strip("^$ \n") in text for _, whole in parts) and len({shared for shared, _ in parts}) == 1:
        return parts[0][0]
    return _template(text)


def _shared(piece: str, expected: str) -> str:
    """Their longest common run, where it is too long to be chance."""
    whole = expected.strip("^$ \n")
    if len(whole) >= 5 and mentions(piece, whole):
        return whole
    if len(set(piece.split()) & set(expected.split())) < 2:
        return ""
    run = SequenceMatcher(None, piece[:_MOST_COMPARED], expected[:_MOST_COMPARED], autojunk=False).find_longest_match()
    shared = piece[run.a : run.a + run.size].strip()
    return shared if len(shared) >= _LEAST_SHARED and " " in shared else ""


def _template(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        name = re.fullmatch(r"(?:[$#]?\{|%\()(?:\w+\.)*([A-Za-z_]\w*)(?:[!:][^}]*)?(?:\}|\).*)", found[0])
        quote = "'" if re.search(r"!r\}$|^%.*r$", found[0]) else '"' if re.fullmatch("%.*q", found[0]) else ""
        return f"{quote}<{name[1] if name else 'value'}>{quote}"

    return _PLACEHOLDER.sub(value, text)
