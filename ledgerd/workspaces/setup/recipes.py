"""Works out which cases can share one prepared image, and all that goes into each."""

import dataclasses
import re
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ledgerd.allowlist import Allowlist
from ledgerd.config import ENGINES, Config, Toolchain, environment_named
from ledgerd.environments.policy import allowlist_under
from ledgerd.environments.programs import OWN_PYTHON, InstalledProgram, find_program
from ledgerd.repositories.cache import Repositories
from ledgerd.repositories.git import SUBMODULE, Git
from ledgerd.repositories.packs import MAX_FILES
from ledgerd.study.draft import Settings, digest_of
from ledgerd.study.settings import SetupSection
from ledgerd.workspaces.setup.toolchains import installed_tools, not_for_attempts, toolchain_of
from ledgerd_contracts import Case
from ledgerd_contracts.cases import Checkout
from ledgerd_contracts.images import Image
from ledgerd_contracts.project_files import is_dependency_file, paths_named_by
from ledgerd_contracts.tasks import ContainerTask, Verifier

_NO_HOST = Allowlist((), ())
_PYTHON_TOOL = re.compile(r"(?<![\w.-])(pip|python|uv|poetry|pdm|hatch|pipenv|tox|flit)[\d.]*(?![\w-])")
_PYTHON_PROJECT = re.compile(r"pyproject\.toml|setup\.py|Pipfile|requirements.*\.txt")
_OTHER_PROJECTS = {
    "go.mod": "golang:1",
    "Cargo.toml": "rust:1",
    "pom.xml": "maven:3",
    "Gemfile": "ruby:3",
    "package.json": "node:22-bookworm",
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    base: Case  # Whose commit or workspace the set-up runs on.
    git: Git | None
    setup: SetupSection | None  # Without one, the image is only a checkout.
    toolchain: Toolchain
    python: InstalledProgram | None  # Makes its virtual environment.
    hidden: list[Path]
    facts: dict[str, object]  # All that its result depends on, as far as we know.
    source: Image | None = None  # The container image that it starts from.
    policy: Allowlist = _NO_HOST  # The operator's, under which a task's verifier gets its hosts.
    verifier: "Recipe | None" = None  # For a task whose verifier has an image of its own.
    is_for_agents: bool = True

    def with_verifier(self) -> list["Recipe"]:
        return [self, *filter(None, [self.verifier])]

    @cached_property
    def image(self) -> str:
        return digest_of(self.facts)

    @property
    def commit(self) -> str | None:
        return self.base.checkout.commit if self.base.checkout else None


class Recipes:
    """Raises OSError or ProgramProblem."""

    def __init__(
        self,
        setup: SetupSection | None,
        toolchain: Toolchain,
        config: Config,
        environment: str,
        image: Image | None = None,
    ) -> None:
        self._image, self._is_engine = image, environment in ENGINES
        self._has_dependencies = bool(setup or (image and image.from_commit))
        self._setup, self._own_toolchain, self._config, self._environment = setup, toolchain, config, environment
        self._named = paths_named_by(setup.command) if setup else set()
        self._named |= {"Makefile"} if "make" in self._named else set()
        self._digests: dict[str, str] = {}
        self._made: dict[str, Recipe] = {}

    @classmethod
    def of_study(cls, settings: Settings, config: Config, environment: str) -> "Recipes":
        named = settings.host.get("environment")
        toolchain = environment_named(config, str(named) if named else None, ("host", "environment"))
        return cls(settings.setup, toolchain, config, environment, settings.image)

    def for_cases(self, cases: Sequence[Case], repositories: Repositories) -> list[Recipe | None]:
        usual = Case("", {}) if self._is_engine else None  # An engine always needs an image.
        bases = [each or usual for each in self.bases_for(cases, repositories)]
        return [
            self.at(base, repositories[case.checkout.commit] if case.checkout else None) if base else None
            for case, base in zip(cases, bases, strict=True)
        ]

    def bases_for(self, cases: Sequence[Case], repositories: Repositories) -> list[Case | None]:
        """What each case's image is prepared from. It asks nothing of this machine, since a worker may prepare it.

        A set-up serves only commits that descend from its own, or what it installs would hold their future.
        """
        chosen: list[Case | None] = [None] * len(cases)
        groups: defaultdict[tuple[Git | None, str], list[int]] = defaultdict(list)
        self._has_dependencies |= any(case.image and case.image.from_commit for case in cases)
        for index, case in enumerate(cases):
            if case.checkout:
                git = repositories[case.checkout.commit]
                groups[git, self.dependencies_at(git, case.checkout.commit)].append(index)
            elif self._setup:
                groups[None, digest_of(self._dependencies(_files_of(case, None)))].append(index)
            elif case.image or self._image:
                chosen[index] = Case("", {}, image=case.image)
        for (repository, dependencies), members in groups.items():
            checkouts = {index: each for index in members if (each := cases[index].checkout)}
            bases = self._bases(repository, dependencies, checkouts.values()) if repository else {}
            for index in members:
                workspace = Case("", {}, cases[members[0]].workspace)
                base = Case("", {}, checkout=Checkout(bases[checkouts[index].commit])) if repository else workspace
                chosen[index] = replace(base, image=cases[index].image)
        return [_with_verifier(base, case) for base, case in zip(chosen, cases, strict=True)]

    def _bases(self, git: Git, dependencies: str, checkouts: Collection[Checkout]) -> dict[str, str]:
        commits = {each.commit for each in checkouts}
        hints = {
            each.setup_commit
            for each in checkouts
            if each.setup_commit
            and git.is_ancestor(each.setup_commit, each.commit)
            and self.dependencies_at(git, each.setup_commit) == dependencies
        }
        wanted = commits | hints
        history = git.text("rev-list", "--topo-order", "--reverse", "--stdin", stdin="\n".join(sorted(wanted)).encode())
        roots: list[str] = []
        bases = {}
        for commit in (each for each in history.split() if each in wanted):
            bases[commit] = next((root for root in roots if git.is_ancestor(root, commit)), commit)
            roots += [commit] * (bases[commit] == commit)
        # Where a case names a commit, that is where it was seen to work.
        return bases | {each.commit: hint for each in checkouts if (hint := each.setup_commit or "") in hints}

    def dependencies_at(self, git: Git, commit: str) -> str:
        if self._has_dependencies and commit not in self._digests:
            files = _files_of(Case("", {}, checkout=Checkout(commit)), git)
            self._digests[commit] = digest_of(self._dependencies(files))
        return self._digests.get(commit, "")

    def at(self, base: Case, git: Git | None) -> Recipe:
        if base.task and (image := base.task.verifier.image):
            facts: dict[str, object] = {"environment": self._environment, "image": image}
            verifier = Recipe(Case("", {}), None, None, Toolchain(), None, [], facts, image, is_for_agents=False)
            return dataclasses.replace(self.at(replace(base, task=None), git), verifier=verifier)
        if (key := digest_of(base)) not in self._made:
            files = _files_of(base, git)
            facts = {
                "environment": self._environment,
                "setup": self._setup,
                "at": base.checkout.commit if base.checkout else key,
                "shallow": git.shallow_commits if git else [],
                "dependency_files": sorted(self._dependencies(files)),
                "toolchain": self._own_toolchain,
            }
            make = self._in_an_image if base.image or self._image or self._is_engine else self._on_this_system
            self._made[key] = make(base, git, files, facts)
        return self._made[key]

    def _on_this_system(self, base: Case, git: Git | None, files: Collection[str], facts: dict[str, object]) -> Recipe:
        python = OWN_PYTHON if self._is_python(files) else None
        if self._setup and self._setup.python:
            found = find_program(self._setup.python, None, self._config, self._own_toolchain)
            python = InstalledProgram(str(Path(found.path).resolve()), None, found.search_path)
        toolchain = self._own_toolchain.over(toolchain_of(self._tools))
        toolchain = toolchain.over(Toolchain([str(each) for each in python.needs()] if python else []))
        programs = [*self._tools.values(), *([Path(python.path)] if python else [])]
        facts["programs"] = {str(each.resolve()): str(each.stat().st_mtime_ns) for each in programs}
        return Recipe(base, git, self._setup, toolchain, python, list(not_for_attempts(toolchain, files)), facts)

    def _in_an_image(self, base: Case, git: Git | None, files: Collection[str], facts: dict[str, object]) -> Recipe:
        named = self._setup and self._setup.python
        is_python = bool(named) or self._is_python(files)
        source = base.image or self._image or self._usual_image(files, is_python, named or "")
        python = InstalledProgram(named or "python3", None, ()) if self._setup and is_python else None
        return Recipe(
            base,
            git,
            self._setup,
            self._own_toolchain,
            python,
            [],
            facts | {"image": source},
            source,
            allowlist_under(self._config, ()),
        )

    def _usual_image(self, files: Collection[str], is_python: bool, python: str) -> Image:
        """The language's official one, in place of the tools that a sandbox takes from this machine."""
        version = re.search(r"3\.\d+", python)
        fitting = [f"python:{version[0] if version else sysconfig.get_python_version()}"] * is_python
        fitting += (image for file, image in _OTHER_PROJECTS.items() if file in files)
        containers = self._config.containers
        return Image(containers.image or next(iter(fitting), containers.tools_image), workdir="/workspace")

    @cached_property
    def _tools(self) -> dict[str, Path]:
        return installed_tools()

    def _dependencies(self, files: Mapping[str, str]) -> dict[str, str]:
        if not self._has_dependencies:
            return {}
        globs = self._setup.files if self._setup else []
        return {
            ascii(path)[1:-1]: content
            for path, content in files.items()
            if path in self._named
            or is_dependency_file(path)
            or content.startswith(SUBMODULE)
            or (globs and any(fnmatchcase(path, glob) for glob in globs))
        }

    def _is_python(self, files: Collection[str]) -> bool:
        return bool(
            (self._setup and _PYTHON_TOOL.search(self._setup.command))
            or any(map(_PYTHON_PROJECT.fullmatch, files))
            or (any(path.endswith(".py") for path in files) and not any(each in files for each in _OTHER_PROJECTS))
        )


def _with_verifier(base: Case | None, case: Case) -> Case | None:
    image = case.task.verifier.image if case.task else None
    return replace(base, task=ContainerTask(verifier=Verifier(image=image))) if base and image else base


def _files_of(case: Case, git: Git | None) -> dict[str, str]:
    """With what tells their content apart."""
    if git is None or case.checkout is None:
        return {path: f" {file.sha256 or file.link}" for path, file in case.workspace.items()}
    if len(tree := git.tree(case.checkout.commit)) > MAX_FILES:
        raise OSError(f"commit {case.checkout.commit[:12]} has more than the limit of {MAX_FILES:,} files")
    return {path: f"{entry.mode} {entry.id}" for path, entry in tree.items()}
