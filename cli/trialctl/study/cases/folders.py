"""Cases from a folder of case folders: `task.md`, `workspace/`, `judge/` and `case.toml`, or Harbor tasks."""

from collections.abc import Collection

import msgspec

from ledgerd.errors import BadInput
from ledgerd.study.settings import ImageTable
from ledgerd.study.texts import column_name
from ledgerd.study.trees import entries_of
from ledgerd.text.toml import TomlFile, convert, nearest
from ledgerd_contracts import Case
from trialctl.study.cases.files import CaseFile, case_of
from trialctl.study.cases.harbor import HarborTask
from trialctl.study.cases.solutions import Solution
from trialctl.study.cases.tables import Place
from trialctl.study.folder import SKIPPED, Folder, Trees

KEY = ("cases",)
_PARTS = {"task.md", "case.toml", "workspace", "judge", "hidden", "solution", "readme.md"}


def read_case_folders(folder: Folder, trees: Trees, source: str, shown: Collection[str]) -> CaseFile:
    found = CaseFile()
    names = folder.list(source, KEY)
    paths = {name: f"{source}/{name}" for name in names if name not in SKIPPED and not name.startswith(".")}
    if "task.toml" in names or {"instruction.md", "tests"} <= set(names):
        # One Harbor task, whose own folders are no cases.
        paths = {folder.locate(source, KEY).name: source}
    for name, path in paths.items():
        if folder.locate(path, KEY).is_dir():
            found.cases.append(_case(folder, trees, path, name, shown, found))
            found.places.append(Place(folder.label(path)))
    if not found.cases:
        raise BadInput(f"`{source}` has no cases. Add a folder with a task.md for each.", key=KEY)
    return found


def _case(folder: Folder, trees: Trees, path: str, name: str, shown: Collection[str], found: CaseFile) -> Case:
    parts = {part.lower(): f"{path}/{part}" for part in folder.list(path, KEY)}
    if "task.md" not in parts and parts.keys() & {"instruction.md", "task.toml"}:
        return HarborTask(folder, trees, path, parts).case(name, shown, found)
    if "task.md" not in parts:
        raise BadInput(f"this case has no task.md. {nearest('task.md', parts)}", file=folder.label(path))
    columns, setup = {}, None
    if settings := parts.get("case.toml"):
        document = TomlFile(folder.label(settings), folder.text(settings, KEY))
        columns = {column_name(key): value for key, value in msgspec.to_builtins(document.table).items()}
        found.judge_only.append(folder.locate(settings))
        # Any other `setup` is a column, as it always was.
        table = columns.get("setup")
        if isinstance(table, dict) and table.keys() & {"image", "dockerfile"} and "setup" not in shown:
            with document.locating_errors():
                setup = convert(columns.pop("setup"), ImageTable, ("setup",))
    for part in () if setup and setup.dockerfile else sorted(parts.keys() - _PARTS):
        if not part.startswith("."):
            found.notes.append(f"{folder.label(parts[part])} is not used. The agent's files go in workspace/.")
    try:
        case = case_of(columns | {"id": name, "prompt": folder.text(parts["task.md"], KEY)}, 0, shown)
    except ValueError as error:
        raise BadInput(str(error), file=folder.label(path)) from None
    if setup:
        found.setups[case.id] = (path, setup, document)
    found.unsent += [folder.locate(parts[part], KEY) for part in ("solution", "hidden") if part in parts]
    workspace = trees.read(parts["workspace"], ".", KEY) if "workspace" in parts else {}
    judge = {}
    if "judge" in parts:
        judge = trees.read(parts["judge"], ".", KEY, for_agent=False)
        found.judge_only.append(folder.locate(parts["judge"]))
    if "hidden" in parts and columns.keys() & {"commit", "base_commit"}:
        found.hidden[case.id] = trees.read(parts["hidden"], ".", KEY, for_agent=False)
        found.judge_only.append(folder.locate(parts["hidden"]))
    elif "hidden" in parts:
        found.notes.append(f"{folder.label(parts['hidden'])} is not used. With a workspace/, tests go in judge/.")
    if "solution" in parts:
        found.solutions[case.id] = _solution(Trees(folder), parts["solution"])
    if "test.sh" in judge and b"/logs/verifier/reward" in trees.contents.get(judge["test.sh"].sha256, b""):
        message = (
            "this script writes a Harbor reward, but here its exit code would decide. Make it exit 1 on a failure "
            "instead, or keep the task in Harbor's layout: instruction.md and tests/test.sh."
        )
        raise BadInput(message, file=folder.label(f"{parts['judge']}/test.sh"))
    return msgspec.structs.replace(case, workspace=workspace, judge=judge)


def _solution(trees: Trees, source: str) -> Solution:
    """Files to lay over the workspace. They are never sent, so they count towards no limit of the study's."""
    return Solution(frozenset(), lambda: list(entries_of(trees.read(source, ".", KEY), trees.contents)))
