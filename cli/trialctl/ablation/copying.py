"""Writes a study that stands by itself, from another one's files. A study may read nothing outside its own folder."""

import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import tomli_w

from ledgerd.errors import BadInput
from ledgerd.files import replacing_folder
from ledgerd.repositories.agent_files import is_agent_file
from ledgerd.study.holdout import Side
from ledgerd.study.settings import Table
from trialctl.study.folder import SKIPPED
from trialctl.study.reader import SCRIPT_FILE, STUDY_FILE, Study

OUTSIDE = "outside"


def write_study(source: Study, folder: Path, table: Table, comment: str, texts: Mapping[str, bytes]) -> None:
    """`table` names files as `source` does, or names one of `texts`. All of the folder appears, or none."""
    root = source.folder.root
    table = _with_paths(table, lambda name: name if name in texts else _place(root, name))
    if clones := source.clones:
        paths = {str(path) for path in clones.values()}
        table["repository"] = paths.pop() if len(paths) == 1 else {name: str(path) for name, path in clones.items()}
    try:
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write here: {error.strerror}.", file=str(folder)) from None
    with replacing_folder(folder) as draft:
        _copy(source, draft, table)
        for name, data in texts.items():
            (draft / name).write_bytes(data)
        heading = "".join(f"# {line}\n" for line in comment.splitlines())
        (draft / STUDY_FILE).write_text(heading + tomli_w.dumps(table), "utf-8")
        _require_same_cases(source, Study(draft, Side.BOTH))


def free_name(source: Study, stem: str) -> str:
    """For a new text, beside the files that are copied."""
    taken = {_place(source.folder.root, name).partition("/")[0].lower() for name in source.folder.names_read()}
    return next(
        name for number in range(len(taken) + 1) if (name := f"{stem}{f'-{number + 1}' * bool(number)}.md") not in taken
    )


def _place(root: Path, name: str) -> str:
    parts = os.path.relpath(root / name, root).split("/")
    return "/".join([OUTSIDE, *("up" if each == ".." else each for each in parts[1:])] if parts[0] == ".." else parts)


def _with_paths(study: Table, changed: Callable[[str], str]) -> Table:
    def part(table: Table) -> Table:
        return {
            key: changed(value) if key.endswith("_file") or key in ("inline_skill", "dockerfile") else value
            for key, value in table.items()
        }

    def with_files(table: Table) -> Table:
        trees = (key for key in ("files", "edited_files") if key in table)
        return part(table) | {key: {place: changed(name) for place, name in table[key].items()} for key in trees}

    workbook = re.fullmatch(r"(.+?\.xls[xm])(#.+)", study["cases"], re.I)
    cases, sheet = workbook.groups() if workbook else (study["cases"], "")
    found = with_files(study) | {"cases": changed(cases) + sheet}
    found |= {key: part(study[key]) for key in ("host", "setup") if key in study}
    found |= {"graders": {name: part(each) for name, each in study.get("graders", {}).items()}}
    return found | {"arms": {name: with_files(each) for name, each in study["arms"].items()}}


def _named_in(table: Table) -> set[str]:
    names = set[str]()

    def noted(name: str) -> str:
        names.add(name)
        return name

    _with_paths(table, noted)
    return names


def _copy(source: Study, folder: Path, table: Table) -> None:
    """Only what was read, since a study may lie at the top of a large project."""
    root, wanted = source.folder.root, _named_in(table)
    # Such as another arm's files, which a Dockerfile that copies its folder would now show to the agent.
    dropped = {_place(root, name) for name in _named_in(source.table)} - wanted
    names = [*source.folder.names_read(), *[SCRIPT_FILE] * (root / SCRIPT_FILE).is_file()]
    places = {_place(root, name): root / name for name in names}
    for place, path in sorted(places.items()):
        around = {place, *_parents(place)}
        if around & dropped and not around & wanted:
            continue
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            _copy_listing(path, folder, place, places)
        else:
            shutil.copyfile(path, folder / place)
            (folder / place).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    is_in_a_clone = any(map(Path(os.path.realpath(folder)).is_relative_to, source.clones.values()))
    if is_in_a_clone and any(map(is_agent_file, places)):  # Or "working-tree" would take the copies for agent files.
        (folder / ".gitignore").write_text("*\n")


def _parents(place: str) -> Iterator[str]:
    while place := posixpath.dirname(place):
        yield place


def _copy_listing(path: Path, folder: Path, place: str, places: Mapping[str, Path]) -> None:
    """A link within a tree stays one, and a case that is left out keeps its name."""
    (folder / place).mkdir(exist_ok=True)
    for entry in (
        each for each in path.iterdir() if each.name not in SKIPPED and not each.name.startswith(".writing-")
    ):
        if (inner := posixpath.normpath(f"{place}/{entry.name}")) in places:
            continue
        target = os.path.relpath(os.path.realpath(entry), os.path.realpath(path))
        if entry.is_symlink() and not (entry.is_dir() and target.startswith("..") and "/" not in place):
            (folder / inner).symlink_to(target)
        elif entry.is_dir():
            (folder / inner).mkdir(exist_ok=True)


def _require_same_cases(source: Study, copy: Study) -> None:
    ours, theirs = (
        {"cases": each.draft.cases, "graders": each.draft.settings.graders, "image": each.draft.settings.image}
        for each in (source, copy)
    )
    for part in (part for part in ours if ours[part] != theirs[part]):
        raise BadInput(
            f"a copy of this study would have other {part}, so nothing was written. That happens when they depend on "
            "where its folder lies. Put the cases in a folder of their own, and name each repository in full.",
            file=source.folder.label(STUDY_FILE),
        )
