"""Cases that start from a commit: a case.toml or a row that names one, and SWE-bench's rows."""

import os
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from msgspec.structs import replace

from ledgerd.errors import BadInput
from ledgerd.repositories.agent_files import INSTRUCTIONS
from ledgerd.repositories.git import LINK, Git, is_repository
from ledgerd.study.settings import GRADERS_ONLY, StudyFile
from ledgerd_contracts import Case
from ledgerd_contracts.cases import Checkout
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.files import Tree
from trialctl.study.cases.files import CaseFile, is_swe_bench
from trialctl.study.cases.solutions import patched, solution_in, split_commit
from trialctl.study.cases.tables import USUAL_COLUMNS, Columns
from trialctl.study.folder import Trees

_REPOSITORY, _COMMIT = ("repository", "repo"), ("commit", "base_commit")
_KEYS = ("solution", "setup_commit", "test_command", "fail_to_pass", "pass_to_pass", "test_patch", "patch", "junit")
_WITHOUT_A_WORKSPACE = ("chat", "stub")
_COPYING_INSTALL = re.compile(r"""pip3? install(?![^&;]*(-e|--editable)\b)[^&;]* ['"]?\.(\[|['"]?( |$))""")


def setup_warnings(command: str) -> list[str]:
    warning = "The set-up installs a copy of the project, which tests may import instead of the agent's. Use pip's -e."
    return [warning] * bool(_COPYING_INSTALL.search(command))


class RepositoryCases:
    def __init__(self, study: StudyFile, root: Path, trees: Trees, shown: Collection[str]) -> None:
        self._study, self._root, self._trees, self._shown = study, root, trees, shown
        self._opened: dict[Path, Git] = {}
        self.clones: dict[str, Path] = {}  # By the name that cases give each.
        tables = [study.host, *study.arms.values()]
        self.has_agent = any(each.get("plugin", "chat") not in _WITHOUT_A_WORKSPACE for each in tables)
        # Before there were such cases, these columns were plain data, and in a study that says no more they still are.
        self._means_it = bool(study.repository) or any(
            [study.setup, *("agent_files" in each for each in study.arms.values())]
            + [each.get("plugin") == "tests" for each in study.graders.values()]
        )

    def attach(self, found: CaseFile) -> None:
        for index, (case, place) in enumerate(zip(found.cases, found.places, strict=True)):
            try:
                found.cases[index] = self._with_checkout(case, Path(place.file), found)
            except (ValueError, OSError) as error:
                raise place.refusal(f"{str(error).rstrip('.')}.") from None
            except BadInput as error:
                raise place.locate(error) from None
        found.notes += setup_warnings((self._study.setup and self._study.setup.command) or "")
        own = (case for case in found.cases if case.checkout and not is_swe_bench(case.columns))
        used = {
            *_REPOSITORY,
            *_COMMIT,
            *_KEYS,
            *USUAL_COLUMNS,
            *self._shown,
            *re.findall(r"\w+", str(self._study.graders)),
        }
        for key in sorted({key for case in own for key in case.columns} - used):
            found.notes.append(
                f"Some cases have `{key}`, which the study does not use. They can have: {', '.join(_KEYS)}."
            )
        if self._study.repository and not found.repositories:
            raise BadInput("no case names a `commit`, so nothing would use `repository`.", key=("repository",))

    def _with_checkout(self, case: Case, source: Path, found: CaseFile) -> Case:
        columns, is_swe = case.columns, is_swe_bench(case.columns)
        name, written = _first(columns, _REPOSITORY), _first(columns, _COMMIT)
        if case.task:  # Its metadata may well say which commit it was made from.
            return case
        if written is None:
            if name and self._means_it and not case.workspace:
                raise ValueError("this case names a repository, but no `commit` at which the agent starts")
            return case
        is_meant = self._means_it or (self.has_agent and (is_swe or (self._study.edition > 1 and bool(name))))
        git = self._clone(name, source) if self.has_agent or is_meant else None
        for secret in sorted(GRADERS_ONLY & {*self._shown}) if is_swe or (git and not case.workspace) else ():
            raise ValueError(f"the prompt template names `{secret}`, which gives the answer away. Rename it to show it")
        if case.workspace and not (git and self._means_it):
            return case
        if case.workspace:
            raise ValueError("this case has both a workspace/ and a `commit`. Remove one")
        if git is None:
            if is_meant:
                raise ValueError(_no_clone(name, is_swe))
            note = f"{source}: cases name a commit, but get no workspace. That takes an agent and a local clone."
            found.notes += [note] * ((is_swe or (self.has_agent and bool(name))) and note not in found.notes[-1:])
            return case
        self.clones[name or ""] = git.path
        return self._checked_out(case, git, _commit(git, written), found)

    def _checked_out(self, case: Case, git: Git, commit: str, found: CaseFile) -> Case:
        # Any other key is a column for graders, so a misspelt one would be passed over.
        for key in sorted(case.columns.keys() - set(_KEYS)):
            if meant := get_close_matches(key, [each for each in _KEYS if each not in case.columns], 1, 0.85):
                raise ValueError(f"nothing reads `{key}`. Write `{meant[0]}`, or give data of your own another name")
        # Where the clone lies on this machine is no part of the plan.
        columns = {name: value for name, value in case.columns.items() if name not in ("repository", "setup_commit")}
        columns |= dict.fromkeys(columns.keys() & _COMMIT, commit)
        tests: list[Entry] = []
        if written := columns.get("solution"):
            columns["solution"] = _commit(git, str(written))
            if git.is_ancestor(columns["solution"], commit):
                raise ValueError("`solution` is in the history of `commit`, where the agent would find it. Swap them")
            command = str(columns.get("test_command", ""))
            tests, solution = split_commit(git, commit, columns["solution"], command)
            found.solutions.setdefault(case.id, solution)
        if patch := columns.get("test_patch"):
            try:
                tests += patched(git, commit, str(patch))
            except OSError as error:
                raise ValueError(f"its `test_patch` does not apply to commit {commit[:12]}: {error}") from None
        if patch := columns.get("patch"):
            found.solutions.setdefault(case.id, solution_in(str(patch), git, commit))
        hidden, deleted = self._trees.add_changes(tests)
        hint = case.columns.get("setup_commit")
        found.repositories.setdefault(commit, git)
        return replace(
            case,
            columns=columns,
            checkout=Checkout(commit, _commit(git, str(hint)) if hint else None, self._instructions(git, commit)),
            hidden=hidden | found.hidden.get(case.id, {}),
            hidden_deletions=deleted,
        )

    def _instructions(self, git: Git, commit: str) -> Tree:
        files = {path: each for path, each in git.tree(commit, INSTRUCTIONS).items() if each.mode != LINK}
        texts = zip(files, git.blobs([each.id for each in files.values()]), strict=True)
        return {path: self._trees.add(Entry(path, data=data or b"")) for path, data in texts}

    def _clone(self, name: str | None, source: Path) -> Git | None:
        given = self._study.repository
        if path := given.get(name or "") if isinstance(given, dict) else given:
            candidates = [self._root / os.path.expanduser(path)]  # noqa: PTH111 (Path raises on an unknown user)
            if not is_repository(candidates[0]):
                raise ValueError(f"`repository` in study.toml names {path}, which is not the top of a git repository")
        else:
            written = os.path.expanduser(name or "")  # noqa: PTH111
            candidates = [source / written, self._root / written] if name else []
        folder = next((Path(os.path.realpath(each)) for each in candidates if is_repository(each)), None)
        return self._opened.setdefault(folder, Git(folder)) if folder else None


def _first(columns: Columns, names: Sequence[str]) -> str | None:
    return next((str(columns[name]) for name in names if columns.get(name) not in (None, "")), None)


def _commit(git: Git, written: str) -> str:
    if commit := git.commit_of(written):
        return commit
    advice = "It is a shallow clone: run `git fetch --unshallow` there" if git.shallow_commits else "Fetch it there"
    raise ValueError(f"{git.path} has no commit `{written[:80]}`. {advice}")


def _no_clone(name: str | None, is_swe: bool) -> str:
    line = f'repository."{name}" = "../path/to/the/clone"' if is_swe and name else 'repository = "../path/to/the/clone"'
    what = f"`{name}` is no git repository on this machine" if name else "this case names no `repository`"
    return f"{what}, and ledgerd downloads nothing. Clone it, and add this at the top of study.toml: {line}"
