"""`trialctl mine`, from its arguments to its result."""

import os
import shlex
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import Struct

from ledgerd.config import Toolchain
from ledgerd.errors import BadInput
from ledgerd.programs import ProgramProblem
from ledgerd.repositories.git import Git, GitError, repository_around
from ledgerd.run.setup.recipes import Recipes
from ledgerd.study.agent_files import WORKING_TREE, AgentFiles
from ledgerd.study.settings import SetupSection
from ledgerd.terminal import tell
from trialctl.local_runs import local_runs, usual_jobs
from trialctl.mining import advice
from trialctl.mining.history import changes
from trialctl.mining.miner import Miner
from trialctl.mining.proposals import optional_imports, propose
from trialctl.mining.study_folder import Commands, MinedCase, StudyFolder
from trialctl.mining.trying import Trier


@dataclass(frozen=True)
class Order:
    repository: Path
    folder: Path
    setup: str | None
    test: str | None
    junit: str | None
    python: str | None
    cases: int
    since: str | None
    timeout_s: float
    jobs: int | None


class Rejected(Struct):
    solution: str
    reason: str


class MineResult(Struct):
    cases: list[MinedCase]
    rejected: list[Rejected]


def mine(order: Order) -> tuple[MineResult, str, str]:
    """Also gives its summary, and what to do next."""
    git = _opened(order.repository)
    if order.since and not git.commit_of(order.since):
        raise BadInput(f"--since: `{order.since}` is no commit, branch or tag of this repository.")
    folder, jobs = StudyFolder(order.folder, git.path), order.jobs or usual_jobs()
    try:
        commands = _commands(git, order, folder.earlier_commands)
        tell(f"Set-up: {commands.setup or '(none)'}\nTests:  {commands.test}")
        warnings = list(advice.warnings_about(git, commands))
        for warning in warnings:
            tell(f"Warning: {warning}")
        with local_runs(jobs=jobs) as runs, closing(changes(git, order.since)) as history:
            folder.begin(commands)
            setup = SetupSection(commands.setup, python=commands.python) if commands.setup else None
            recipes = Recipes(setup, Toolchain(), runs.config, runs.premises.name)
            trier = Trier(runs, git, recipes, commands.test, commands.junit, order.timeout_s)
            mined = Miner(trier, folder, order.cases, jobs, tell).mine(history)
            if mined.cases:
                folder.write_study(runs.config, order.timeout_s)
    except (OSError, ProgramProblem) as error:
        hint = " If it is a partial clone, clone it again without --filter." * isinstance(error, GitError)
        raise BadInput(f"it cannot be mined: {str(error).rstrip('.')}.{hint}", file=str(order.repository)) from None
    result = MineResult(mined.cases, [Rejected(each.solution, each.reason) for each in mined.rejected])
    return result, advice.describe(mined, order.folder, order.cases, warnings), _next_step(order, git)


def _opened(given: Path) -> Git:
    top = repository_around(given) if os.path.isdir(given) else None  # noqa: PTH112 (Path raises on a long name)
    if top is None:
        is_address = ":" in str(given) and not os.path.lexists(given)
        advice = "Clone it first, and give the folder." if is_address else "Give the folder of a clone."
        raise BadInput(f"this is no git repository. {advice}", code="no_repository", file=str(given))
    if top != given.resolve():
        tell(f"Note: mining all of {top}, which holds {given}. The commands run at its top.")
    git = Git(top)
    try:
        git.run("rev-parse", "--git-dir")
    except GitError as error:
        raise BadInput(f"git cannot read this repository: {error}", code="no_repository", file=str(given)) from None
    if not git.commit_of("HEAD"):
        raise BadInput("this repository has no commit yet, so there is no history to mine.", file=str(given))
    return git


def _commands(git: Git, order: Order, earlier: Commands | None) -> Commands:
    if earlier:
        usual_setup: str | None = earlier.setup
        usual_test: str | None = earlier.test
    else:
        proposal = propose(git.tree("HEAD"), lambda path: git.read("HEAD", path))
        usual_setup, usual_test = proposal.setup, proposal.test
        if usual_setup and "pip install" in usual_setup and (names := _optional_imports(git) - {*usual_setup.split()}):
            usual_setup = f"pip install {' '.join(sorted(names))}; {usual_setup}"
    setup, test = usual_setup if order.setup is None else order.setup, order.test or usual_test
    if not (test and test.strip()):
        message = (
            "its files do not show how to run its tests. Give --test, and --setup if they need anything installed."
        )
        raise BadInput(message, file=str(order.repository))
    junit, python = (order.junit or (earlier and earlier.junit), order.python or (earlier and earlier.python))
    if python and not (setup or "").strip():
        raise BadInput("--python makes a set-up's virtual environment, so it needs --setup.")
    return Commands((setup or "").strip(), test.strip(), junit or None, python or None)


def _optional_imports(git: Git) -> set[str]:
    """At a few older commits too, since their tests may need what today's have dropped."""
    commits = git.text("rev-list", "--first-parent", "-200", "HEAD").split()
    sample = [commits[index] for index in (0, 5, 15, 40, 100, 199) if index < len(commits)]
    return {name for commit in sample for name in optional_imports(git.tree(commit), partial(git.read, commit))}


def _has_edited_agent_files(git: Git) -> bool:
    """`plan` says what is wrong with those that cannot be read."""
    with suppress(BadInput):
        files = AgentFiles(git, ["HEAD"], ())
        return files.at("HEAD", ()) != files.at(WORKING_TREE, ())
    return False


def _next_step(order: Order, git: Git) -> str:
    submit = f"trialctl submit {shlex.quote(str(order.folder))} --max-usd N"
    if _has_edited_agent_files(git):
        return f"Compare your uncommitted agent files with those of HEAD: {submit}"
    return (
        "The arms take the agent files of HEAD and of the working tree, which are the same so far. Edit CLAUDE.md or "
        f"AGENTS.md, or name other refs in study.toml. Then: {submit}"
    )
