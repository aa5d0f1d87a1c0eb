"""Makes one description of commit messages, without what points to the answer or says nothing about it."""

import re
from collections.abc import Iterator, Sequence

_MERGE = re.compile(r"merged? (pull request|(remote-tracking )?branch|tag|commit|in \S+ \(|\S+ into \S+$)", re.I)
_BRANCH = re.compile(r"Merge (?:branch '|pull request \S+ from [^/\s]+/)(\w+[/-][^'\s]+)")
_MERGE_TITLE = re.compile(r"^(Merged PR \d+|Merge (pull request )?[#!]\d+): ", re.I)
_TRAILER = re.compile(
    r"""\s*([\w-]+-(by|id)|cc|refs?|references?|pr(-url)?|link|see-also|closes|resolves|related(-to)?|reviewers?
        |reviewed-on|differential\ revision):(\s|$)
    |\s*(bug|issue|ticket|fixes):\ \S+$|\s*\[\w+\]:\ http
    |\s*\(cherry.picked\ from|See\ merge\ request|\W*Generated\ (with|by)\ |-{3,}$|\#\t|\#\ Conflicts""",
    re.I | re.X,
)
_ONE_REFERENCE = (
    r"(?:<?(?:https?://|www\.|git@)(?![\w.]*(?:example\.\w+|localhost))[^\s>)]*[^\s>).,]>?"
    r"|\bgithub\.com/\S+/(?:pull|issues|commit)/\w+"
    r"|(?:\b(?:issues?|pull request|pr|bug|ticket)s? ?)?(?:(?:[\w.-]+/[\w.-]+)?(?<!&)#|\bgh-|\bbpo-|(?<!\S)!)\d+\b"
    r"|\b(?:issue|pull request|pr|ticket)[ _-]?\d+\b|:(?:issue|pr):`\d+`"
    r"|(?-i:\b(?!(?:UTF|ISO|RFC|SHA|PEP|CVE|AES|IEEE|UCS|MD|CRC|HTTP|TLS|BCP|CP|ECMA|UTC|GMT)-)[A-Z]{2,10}-\d+\b)"
    r"|(?:\bcommit )?`?(?<![\w#.-])(?=[0-9a-f]*[a-f])(?=[0-9a-f]*\d)[0-9a-f]{7,64}\b`?|\bcommit \d{7,}\b)"
)
_REFERENCES = rf"{_ONE_REFERENCE}(?:(?:,| and|, and)? {_ONE_REFERENCE})*"
_POINTING = (
    r"(?:(?:this|it|which|and|also|partially|partly|should|as|originally|first) )*"
    r"(?:fix(?:e[sd]|ing)?|clos(?:e[sd]?|ing)|resolve[sd]?|address(?:es)?|refs?|see(?: also)?|cf\.?|re"
    r"|part of|relate[sd](?: to)?|follow[ -]?up(?: to| of| on)?"
    r"|(?:reported|discussed|described|introduced|suggested|added) (?:in|by|at)"
    r"|supersedes|for|in|from|per|since|by|of|after)"
)
_REFERENCE = re.compile(rf"[ \t]*(?:\b{_POINTING}:? +)*{_REFERENCES}", re.I)
_LAST_REFERENCE = re.compile(rf"{_REFERENCE.pattern}(?=[\s.!]*$)|^{_REFERENCE.pattern}[:,]", re.I)
_ASIDE = re.compile(rf"[ \t]*[(\[][^()\[\]\n]*{_ONE_REFERENCE}[^()\[\]\n]*[)\]]", re.I)
_PREFIX = re.compile(r"^(?:\[(?:skip ci|ci skip|wip)\] *|(feat|fix|chore|bugfix|feature|wip)(?:\((.*?)\))?!?: *)", re.I)
_NOISE = re.compile(
    r"""(fixup|squash|amend)!|wip\b|revert\b|merge\ (branch|remote|pull)|rebase|oops|nits?\b|thanks|conflicted
    |\[pre-commit|for\ more\ information|(docs?|tests?|ci|style|build)(\(.*\))?:|document\b|bump\b|(go)?fmt\b
    |(refactor|clean\ ?up|(re)?format(ting)?|fix(es)?|lint|typo)\W*$|update\ \S+\.\w+$
    |.*\b(review(ers?|s)?\ (comments?|feedback|suggestions?|fixes|changes)|code\ review|pr\ (comments|feedback)
        |(apply|address\w*)\ (\w+\ )?(suggestions?|comments|feedback|review)|merge\ conflicts?)\b
    |(fix\w*|add\w*|updat\w+|improv\w+|run|appease|satisfy|make|more|remove|tweak|clean\ ?up|move|adjust|apply|use)
        \ ((a|an|the|some|more|missing|new|minor|better|unit|regression|failing|unused|broken|few|another)\ )*
        (lint\w*|cleanups?|typos?|tests?|testcases?|docs?|docstrings?|documentation|change\ ?log|readme|ci|mypy
        |pyright|flake8|ruff|prettier|type\ hints|release\ notes?|benchmarks?|version(added|changed)
        # These may also be what a project is about.
        |(changes|black|formatting|style|coverage|comments?|imports?|whitespace|typing|news)\W*$
        )(?!\w|.*\band\ (fix|add|support|handle)\b)""",
    re.I | re.X,
)
_BULLET = re.compile(r"\s*[*-] +")
_FENCE = re.compile(r"(?ms)^ *```.*?(?:^ *``` *$|\Z)")
_DIFF = re.compile(r"(?m)^ *(```(diff|patch)|diff --git|@@ .*@@|\+\+\+ |--- a/)|^ *-.*\n *\+")
_CODE_LIKE = re.compile(r"[=(\[{]|^(return|raise|throw) ")
_LEAST_QUOTED = 12


class Solution:
    """Knows whether a text quotes it."""

    def __init__(self, added_lines: Sequence[str], earlier_source: str) -> None:
        self._earlier = _squeezed(earlier_source)
        self._whole = _squeezed("\n".join(added_lines))
        lines = (_squeezed(each).rstrip(";:,{") for each in added_lines if _CODE_LIKE.search(each))
        self._lines = [each for each in lines if len(each) >= _LEAST_QUOTED and each not in self._earlier]

    def is_quoted_in(self, text: str) -> bool:
        # A name, or a call with plain arguments, is the interface and not the answer.
        spans = (each for each in re.findall(r"`([^`\n]+)`", text) if re.search(r" [-+*/%<>=!&|]+ |\(.*\(|\)\.", each))
        pieces = (each for each in map(_squeezed, spans) if len(each) >= _LEAST_QUOTED and each not in self._earlier)
        squeezed = _squeezed(text)
        return any(each in squeezed for each in self._lines) or any(each in self._whole for each in pieces)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def description_of(messages: Sequence[str], solution: Solution) -> str:
    branch = _BRANCH.match(messages[0]) if messages else None
    kept: list[str] = []
    for index, message in enumerate(messages):
        for paragraph in _paragraphs(message, solution, is_main=index == 0):
            if branch:
                paragraph = re.sub(rf"(?<![\w/-])([\w-]+/)?{re.escape(branch[1])}(?![\w/-])", "[...]", paragraph)
            # A merge repeats its branch's subject.
            if _words(paragraph) and not any(_words(paragraph) <= _words(each) for each in kept):
                kept.append(paragraph)
    # A web page cuts a long subject in two.
    return re.sub(r"…\n\n…", "", "\n\n".join(kept))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _paragraphs(message: str, solution: Solution, is_main: bool) -> Iterator[str]:
    message = _MERGE_TITLE.sub("", re.sub(r"(?s)<!--.*?-->", "", message.replace("\r", "")))
    if _MERGE.match(message):
        message = message.partition("\n")[2].strip()
    message = re.sub(r"(?ms)^(diff --git |Conflicts:$).*", "", message)
    blocks = list(_blocks(message))
    is_skipping = False
    for index, block in enumerate(blocks):
        is_subject = index == 0 or (_BULLET.match(block) is not None and "\n" not in block)
        if is_subject:
            # A squashed branch lists each commit's subject as a bullet, with its body below.
            is_skipping = _is_noise(block) and not (is_main and index == 0)
        if is_skipping and (is_subject or not is_main or _NOISE.match(block)):
            continue
        if block.startswith(("```", "    ", "\t")) or _DIFF.search(block) or ">>> " in block:
            if not _DIFF.search(block) and not solution.is_quoted_in(block):
                yield _REFERENCE.sub("", block) if re.search(r"://|#\d", block) else block
        elif text := _prose(block, solution, is_subject):
            is_dangling = text.endswith(":") and (index + 1 == len(blocks) or solution.is_quoted_in(blocks[index + 1]))
            yield text[:-1] + "." if is_dangling else text


def _blocks(message: str) -> Iterator[str]:
    fences = [*_FENCE.findall(message), ""]
    for between, fence in zip(_FENCE.split(message), fences, strict=True):
        kept = "\n".join(line.rstrip() for line in between.split("\n") if not _TRAILER.match(line))
        yield from (each.strip("\n") for each in [*re.split(r"\n{2,}", kept), fence.strip()] if each.strip())


def _is_noise(line: str) -> bool:
    line = _PREFIX.sub("", re.sub(r"^\s*[*-] +", "", line))
    return any(map(_NOISE.match, (line, re.sub(r"^[\w./-]+: ", "", line))))


def _prose(block: str, solution: Solution, is_subject: bool) -> str:
    if is_subject:
        block = _PREFIX.sub(_plain_prefix, block[bullet.end() :] if (bullet := _BULLET.match(block)) else block)
    block = re.sub(r"\[([^\]\n]+)\]\(https?://[^)]*\)", r"\1", block)
    items = []
    for item in re.split(r"\n(?=\s*(?:[*-]|\d+\.) |\s{2,}\S.*[=(])", block):
        if _BULLET.match(item) and _is_noise(item):
            continue
        sentences = re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z`])|\n(?=(?:Fix|Close|Resolve)\w* )", item)
        kept = (_sentence(each, is_subject) for each in sentences if not solution.is_quoted_in(each))
        items.append(" ".join(filter(None, kept)))
    return "\n".join(filter(None, items))


def _plain_prefix(found: re.Match[str]) -> str:
    # Without "Fix", the name of a fault would read as a wish.
    label = "Fix" if "fix" in (found[1] or "").lower() else ""
    words = f"{label} ({found[2]})" if label and found[2] else label or found[2]
    return f"{words}: " if words else ""


def _sentence(text: str, is_subject: bool) -> str:
    text = re.sub(r"\s*\n\s*", " ", text)
    if re.match(r"(thanks|thank you|cc\b|/cc)", text, re.I):
        return ""
    text = re.sub(r"(?i)\b(by|from|to|thanks,?) @[\w-]+", "", _ASIDE.sub("", text))
    if not _REFERENCE.search(text):
        return text.rstrip()
    rest = _REFERENCE.sub("", text) if is_subject else _LAST_REFERENCE.sub("", text)
    # The gap is marked, since the sentence would read as nonsense without it.
    rest = re.sub(_REFERENCES, "[...]", rest, flags=re.I)
    rest = re.sub(r"[\s,;:-]+(?=[.!?]?$)", "", rest).lstrip(" :,.-")
    return rest if len(re.findall(r"\w+", _REFERENCE.sub("", text))) >= (1 if is_subject else 4) else ""
