"""Turns a study's folder into a draft. This runs where the files are, and needs no daemon."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ledgerd.errors import BadInput
from ledgerd.scripted.script import Script
from ledgerd.study.case_folders import read_case_folders
from ledgerd.study.cases import CaseFile, read_cases
from ledgerd.study.draft import Draft, Settings, Submission
from ledgerd.study.folder import Folder
from ledgerd.study.git import git_state
from ledgerd.study.settings import ReviewSection, StudyFile
from ledgerd.study.template import variables
from ledgerd.study.treatments import Treatments
from ledgerd.study.trees import Trees
from ledgerd.toml import TomlFile, convert

STUDY_FILE = "study.toml"
SCRIPT_FILE = "rehearsal.toml"


def study_folder(reference: str) -> Path | None:
    """The folder that a STUDY argument names, unless it is a name or a digest."""
    path = Path(reference)
    if path.name == STUDY_FILE:
        path = path.parent
    try:
        return path if reference and (path / STUDY_FILE).exists() else None
    except OSError:
        return None


def declared_name(path: Path) -> str | None:
    """The study's name, if that much of it can be read."""
    try:
        name = TomlFile(STUDY_FILE, Folder(path).text(STUDY_FILE)).table.get("name")
    except BadInput:
        return None
    return unicodedata.normalize("NFC", name) if isinstance(name, str) else None


def read_script(document: TomlFile) -> Script:
    with document.locating_errors():
        return convert(document.table, Script)


def _review(table: dict[str, object], reader: Treatments) -> ReviewSection:
    # Nobody means a file's name to be the whole guide.
    if re.fullmatch(r"[^\n]+\.(md|txt)", str(table.get("guide")), re.I) and "guide_file" not in table:
        table = {"guide_file" if key == "guide" else key: value for key, value in table.items()}
    return convert(reader.with_files_read(table, ("review",)), ReviewSection, ("review",), ["guide_file"])


class Study:
    def __init__(self, path: Path) -> None:
        self._folder = Folder(path)
        try:
            self._document = self._toml(STUDY_FILE)
        except BadInput as error:
            error.file = error.file or self._folder.label(STUDY_FILE)
            raise
        with self._document.locating_errors():
            file = convert(self._document.table, StudyFile)
            trees = Trees(self._folder)
            reader = Treatments(self._folder, trees, file)
            host = reader.with_files_read(file.host, ("host",))
            graders = {name: reader.with_files_read(table, ("graders", name)) for name, table in file.graders.items()}
            arms = {name: reader.arm(name, table) for name, table in file.arms.items()}
            review = None if file.review is None else _review(file.review, reader)
            if len(arms) < 2:
                raise BadInput("a study needs at least two arms; the first is the control.", key=("arms",))
            treatments = [treatment for treatment, _ in arms.values()]
            shown = dict.fromkeys(name for each in treatments for name in variables(each.prompt_template))
            self._cases = self._read_cases(file.cases, trees, shown)
            for path in self._cases.judge_only:
                trees.require_unseen(path)
        self._folder.require_unchanged()
        settings = Settings(
            name=unicodedata.normalize("NFC", file.name),
            round=file.round,
            repetitions=file.repetitions,
            seed=file.seed,
            strict=file.strict,
            host=host,
            arms=[(name, overrides) for name, (_, overrides) in arms.items()],
            graders=graders,
            analysis=file.analysis,
            review=review,
            question_order=list(review.questions) if review else [],
        )
        self.draft = Draft(settings, self._cases.cases, treatments)
        used = {file.sha256 for tree in self.draft.trees() for file in tree.values()}
        self.draft.contents.update((digest, data) for digest, data in trees.contents.items() if digest in used)
        self.notes = [*reader.notes, *self._cases.notes]

    def submission(self, rehearse: bool) -> Submission:
        script = None
        if rehearse:
            has_script = (self._folder.root / SCRIPT_FILE).exists()
            with self._document.locating_errors():
                script = read_script(self._toml(SCRIPT_FILE)) if has_script else Script()
        return Submission(self.draft, script, git_state(self._folder.root))

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Gives a file and line to the daemon's complaints about this study."""
        try:
            with self._document.locating_errors():
                yield
        except BadInput as error:
            if error.case is not None:
                self._cases.places[error.case].locate(error)
            raise

    def _toml(self, name: str) -> TomlFile:
        return TomlFile(self._folder.label(name), self._folder.text(name))

    def _read_cases(self, source: str, trees: Trees, shown: Collection[str]) -> CaseFile:
        sheet = None
        if chosen := re.fullmatch(r"(.+?\.xls[xm])#(.+)", source, re.I):
            source, sheet = chosen.groups()
        path = self._folder.locate(source, ("cases",))
        if os.path.isdir(path):  # noqa: PTH112 (Path raises on a name that is too long)
            return read_case_folders(self._folder, trees, source, shown)
        cases = read_cases(self._folder.read(source, ("cases",)), self._folder.label(source), shown, sheet)
        cases.judge_only.append(path)
        return cases
