"""Looks for a case's solution where its agent could read it: in an arm's text, and in what the set-up installed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from ledgerd.repositories.git import lines_in
from ledgerd.study.texts import text_of
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import Bench, Job
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.project_files import is_prose, is_test

SHORTEST_QUOTE = 12
SHORTEST_OF_A_SCRIPT = 60
SHORTEST_IN_A_COPY = 20  # Thousands of other projects' files are searched, so chance matters more.
SHARE_IN_A_COPY = 0.7
MOST_LINES = 500
# A name alone, or what any file has, gives no answer away.
_SAYS_NOTHING = re.compile(
    r"""(import|from|package|use|#include|def|class|func|function|export|type)\b|[@#*"'`]|//|/\*|[\w.]+[,;:]?$"""
    r"|if __name__|return (None|nil|null|true|false|True|False|self|this|err|result|value)\W*$|if err != nil"
)
_SEARCH = 'grep -rHoIF --null --exclude-dir=.git --exclude-dir=.ledgerd -f - "$@" . "$HOME" | sort -u'


def telling_lines(start: StartingState, solution: Sequence[Entry]) -> dict[str, list[str]]:
    """By file, the lines of code that the solution adds."""
    files = [each for each in solution if each.kind == "file" and not is_prose(each.path) and not is_test(each.path)]
    originals = start.originals([each.path for each in files])
    before = " ".join(b"\n".join(each or b"" for each in originals).decode(errors="replace").split())
    found = {}
    for entry in files:
        text = text_of(entry.data) if isinstance(entry.data, bytes) else None
        lines = dict.fromkeys(map(str.strip, (text or "").split("\n")))
        found[entry.path] = [
            line
            for line in lines
            if SHORTEST_QUOTE <= len(line) <= 1000 and not _SAYS_NOTHING.match(line) and _spaced(line) not in before
        ][:MOST_LINES]
    return found


def telling_lines_of_script(start: StartingState, files: Sequence[Entry]) -> dict[str, list[str]]:
    """A script's short lines are commands that anyone's instructions may name."""
    found = telling_lines(start, files)
    return {path: [line for line in lines if len(line) >= SHORTEST_OF_A_SCRIPT] for path, lines in found.items()}


def _spaced(text: str) -> str:
    return " ".join(text.split())


def quotes(start: StartingState, lines: Mapping[str, list[str]], texts: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each text that has such a line, unless the agent's start has that line too."""
    for name, text in ((name, _spaced(text)) for name, text in texts.items()):
        quoted = (line for each in lines.values() for line in each if _spaced(line) in text)
        if line := next((line for line in quoted if not _is_in(start, line)), None):
            yield f"{name} quotes its solution: {line[:120]}"


def _is_in(start: StartingState, line: str) -> bool:
    if start.git and start.case.checkout:
        return bool(start.git.run("grep", "-lIF", "-e", line, start.case.checkout.commit, ok=(0, 1)))
    return any(line.encode() in start.contents.get(file.sha256, b"") for file in start.case.workspace.values())


def later_copy(start: StartingState, lines: Mapping[str, list[str]], bench: Bench) -> str | None:
    """A release of the project often arrives as a dependency of one of its own tools."""
    wanted = {path: {line for line in each if len(line) >= SHORTEST_IN_A_COPY} for path, each in lines.items()}
    wanted = {path: each for path, each in wanted.items() if sum(map(len, each)) >= 2 * SHORTEST_IN_A_COPY}
    if not (wanted and start.recipe and start.recipe.setup):
        return None
    # By stem, since a package may hold what the file was compiled to.
    names = sorted({f"--include={PurePosixPath(path).stem}.*" for path in wanted})
    patterns = lines_in(line for each in wanted.values() for line in each)
    output = bench.run_job(Job(["/bin/sh", "-c", _SEARCH, "sh", *names], patterns, untouched=True)).output
    found: defaultdict[str, set[str]] = defaultdict(set)
    for line in output.lines:
        file, _, text = line.data.decode(errors="replace").partition("\0")
        found[file.removeprefix("./")].add(text)
    own = start.paths()
    for file, has in sorted(found.items()):
        if file not in own and any(len(each & has) >= SHARE_IN_A_COPY * len(each) for each in wanted.values()):
            return f"The set-up installs a later copy of the code, with the solution in it: {file}"
    return None
