"""What `mine` says of a repository before it starts, and of what it left out at the end."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ledgerd.reporting.phrases import count
from ledgerd.repositories.git import SUBMODULE, Git
from ledgerd.study.repository_cases import setup_warnings
from ledgerd.terminal import quoted
from trialctl.mining.miner import Mined
from trialctl.mining.study_folder import Commands
from trialctl.mining.trying import FAILS_AFTER, HANGS, NO_RUNNER, SETUP_FAILS, SKIPPED
from trialctl.output import table

FEW_CASES = 6  # Fewer pairs can give no verdict.
SHOWN_LINES = 15
_NETWORK = re.compile(
    r"Network is unreachable|name resolution|getaddrinfo|gaierror|\bENOTFOUND|EAI_AGAIN|ENETUNREACH|URLError|dial tcp"
    r"|Connection ?(refused|Error)|ECONNREFUSED|Could not resolve|fetch failed",
    re.I,
)
_WHAT_TO_TRY = {
    SETUP_FAILS: "Give another --setup, or for another Python --python. It must work at older commits too.",
    NO_RUNNER: "Have --setup install all that the tests need, or give another --test.",
    HANGS: "Tests have no network. If they are only slow, raise --timeout; or leave the hanging ones out with --test.",
    SKIPPED: "Tests often skip themselves for want of a package or a generated file. Have --setup provide it.",
    FAILS_AFTER: "Tests have no network and no services, and see only what --setup installs.",
}


def warnings_about(git: Git, commands: Commands) -> Iterator[str]:
    tree = git.tree("HEAD")
    if git.shallow_commits:
        yield "This is a shallow clone, so only part of its history can be mined. For the rest: git fetch --unshallow"
    submodules = [path for path, entry in tree.items() if entry.mode == SUBMODULE]
    if submodules and "submodule" not in commands.setup:
        yield (
            f"Submodules are left empty ({', '.join(submodules[:3])}). If the tests need them, begin --setup with: "
            "git submodule update --init --recursive &&"
        )
    attributes = git.blobs([entry.id for path, entry in tree.items() if path.endswith(".gitattributes")])
    if any(b"filter=lfs" in (each or b"") for each in attributes):
        yield (
            "Files in Git LFS are checked out as pointers. If the tests need their content, have --setup download it, "
            "or leave those tests out with --test."
        )
    yield from setup_warnings(commands.setup)


def describe(mined: Mined, folder: Path, wanted: int, warnings: list[str]) -> str:
    parts = [f"Mined {count(len(mined.cases), 'case')}" + f" into {folder}" * bool(mined.cases) + "."]
    if kinds := Counter(each.kind for each in mined.rejected):
        rows = [(f"{number:,}", kind) for kind, number in kinds.most_common()]
        parts += [f"Left out {count(len(mined.rejected), 'commit')}:", "  " + table((), rows).replace("\n", "\n  ")]
    if len(mined.cases) < wanted:
        parts += _troubles(mined, kinds)
        parts += ["", *warnings] * bool(warnings)
    if not mined.rejected and not mined.cases:
        parts.append("There is no commit to look at. Leave out --since, or give an earlier one.")
    elif not mined.cases and not kinds.keys() & _WHAT_TO_TRY.keys():
        parts.append(
            "No commit is usable. A case needs one that changes both source and tests, whose tests fail before it and "
            "pass after, and whose message says what to do. Try another branch, or write cases by hand."
        )
    elif 0 < len(mined.cases) < FEW_CASES:
        parts.append(f"A verdict takes at least {FEW_CASES} pairs, so set `repetitions` at the top of study.toml.")
    return "\n".join(parts)


def _troubles(mined: Mined, kinds: Counter[str]) -> Iterator[str]:
    if mined.gave_up:
        yield "It stopped looking further back, since so many changes in a row were of no use."
    for kind in (kind for kind, _ in kinds.most_common() if kind in _WHAT_TO_TRY):
        first, output = next(each for each in mined.rejected if each.kind == kind), mined.outputs.get(kind, "")
        yield f"\n{kind.capitalize()}, as at {first.solution[:12]}: {first.reason}"
        if output:
            yield quoted("\n".join(line[:200] for line in output.split("\n")[-SHOWN_LINES:]))
        if kind != SETUP_FAILS and _NETWORK.search(output):
            yield "They seem to need the network, which they never get. Leave those out with --test."
        else:
            yield _WHAT_TO_TRY[kind]
