"""The container images that a study and its cases name, with the files that each Dockerfile may copy."""

import posixpath
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from ledgerd.errors import BadInput, KeyPath
from ledgerd.study.settings import ImageTable
from ledgerd_contracts.files import Tree
from ledgerd_contracts.images import Image
from trialctl.study import dockerfiles
from trialctl.study.cases.files import CaseFile
from trialctl.study.dockerfiles import Patterns
from trialctl.study.folder import Folder, Trees

KEY = ("setup", "dockerfile")
WORKSPACE = "/workspace"


def context_of(
    folder: Folder, trees: Trees, dockerfile: str, key: KeyPath, is_withheld: Callable[[Path], bool] = lambda _: False
) -> Tree:
    """The files beside a Dockerfile that it names, and that its .dockerignore lets through."""
    place = posixpath.dirname(dockerfile) or "."
    root, named = folder.locate(place, key), dockerfiles.sources(folder.text(dockerfile, key))
    ignore_file = next(filter(folder.has, (f"{dockerfile}.dockerignore", f"{place}/.dockerignore")), None)
    try:
        ignored = Patterns.of_dockerignore(folder.text(ignore_file, key) if ignore_file else "")
        wanted = Patterns(named)
    except ValueError as error:
        raise BadInput(f"a pattern cannot be read: {error}.", file=folder.label(ignore_file or dockerfile)) from None

    def is_taken(path: str, is_folder: bool) -> bool:
        if is_withheld(root / path) or (ignored.cover(path) and not (is_folder and ignored.has_exceptions)):
            return False
        parts = path.split("/")
        leads_to_one = is_folder and any(
            "**" in each or all(map(fnmatchcase, parts, each.split("/"))) for each in named
        )
        return leads_to_one or wanted.cover(path)

    return trees.read(place, ".", key, for_agent=False, only=is_taken) if named else {}


class Images:
    def __init__(self, folder: Folder, trees: Trees, cases: CaseFile, withheld: Collection[Path]) -> None:
        """`withheld` is what an image must not hold: an agent can read all of it, in every arm."""
        self._folder, self._trees, self._cases = folder, trees, cases
        # A clone's working tree is the future of its cases. Only a study's own folder in it is safe.
        self._clones = {git.path for git in cases.repositories.values()}
        self._withheld = {*withheld, *cases.judge_only}

    def attach(self) -> None:
        for index, case in enumerate(self._cases.cases):
            if case.id in self._cases.setups:
                path, table, document = self._cases.setups[case.id]
                with document.locating_errors():
                    self._cases.cases[index] = replace(case, image=self.read(table, path, bool(case.checkout)))

    def read(self, table: ImageTable, place: str, has_commits: bool) -> Image | None:
        """`place` is the folder of the file that has the table."""
        if table.image and table.dockerfile:
            raise BadInput("give `image` or `dockerfile`, not both. A Dockerfile names its image in FROM.", key=KEY)
        for name in ("target", "build_args", "workdir"):
            if getattr(table, name) and not (table.dockerfile or (table.image and name == "workdir")):
                needed = "an `image` or " * (name == "workdir")
                raise BadInput(f"`{name}` needs {needed}a `dockerfile` beside it.", key=("setup", name))
        if table.dockerfile is None:
            workdir = table.workdir or WORKSPACE
            return Image(table.image, workdir=workdir, timeout_s=float(table.timeout_s)) if table.image else None
        name = posixpath.normpath(posixpath.join(place, table.dockerfile))
        text = self._folder.text(name, KEY)
        if not any(each.word == "FROM" for each in dockerfiles.instructions(text)):
            raise BadInput(f"`{table.dockerfile}` has no FROM, so it is no Dockerfile.", key=KEY)
        return Image(
            dockerfile=text,
            context=self._context(name, place, has_commits),
            from_commit=has_commits and bool(dockerfiles.sources(text)),
            target=table.target,
            arguments=table.build_args,
            workdir=table.workdir or (None if dockerfiles.names_a_workdir(text, table.target) else WORKSPACE),
            timeout_s=float(table.timeout_s),
        )

    def _context(self, name: str, place: str, has_commits: bool) -> Tree:
        folder = self._folder
        root, own = folder.locate(posixpath.dirname(name) or ".", KEY), folder.locate(place, KEY)
        is_in_a_clone = any(
            root.is_relative_to(each) and (each.is_relative_to(folder.root) or not root.is_relative_to(folder.root))
            for each in self._clones
        )
        if has_commits and is_in_a_clone:
            return {}
        withheld = self._withheld | {each for each in self._clones if not folder.root.is_relative_to(each)}
        if own != folder.root and root.is_relative_to(own):
            # A case's own Dockerfile may copy from that case, though not what judges or solves it.
            withheld = {each for each in withheld if not own.is_relative_to(each)}
        left_out: set[Path] = set()

        def is_withheld(path: Path) -> bool:
            found = withheld.intersection([path, *path.parents])
            left_out.update(found)
            return bool(found)

        context = context_of(folder, self._trees, name, KEY, is_withheld)
        named = dockerfiles.sources(folder.text(name, KEY))
        for source in () if has_commits else named:
            if is_withheld(root / source):
                message = f"it copies `{source}`, which would show every agent a case, an arm or what grades them."
                raise BadInput(f"{message} Give it a copy of what it needs.", file=folder.label(name))
        if left_out and "." in named and not has_commits:
            note = "A Dockerfile copies its whole folder. It gets no file of the arms, the graders or other cases."
            self._cases.notes += [note] * (note not in self._cases.notes)
        return context
