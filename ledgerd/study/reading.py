"""Turns a study's folder into a draft. This runs where the files are, and needs no daemon."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledgerd.errors import BadInput, KeyPath
from ledgerd.scripted.script import Script
from ledgerd.study.cases import read_cases
from ledgerd.study.draft import Draft, Settings, Submission, Treatment
from ledgerd.study.folder import Folder
from ledgerd.study.git import git_state
from ledgerd.study.settings import ArmSection, StudyFile, Table
from ledgerd.study.template import variables
from ledgerd.toml import TomlFile, convert, field_names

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
    return name if isinstance(name, str) else None


def read_script(document: TomlFile) -> Script:
    with document.locating_errors():
        return convert(document.table, Script)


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
            shared_template = self._template(file.prompt_template, file.prompt_template_file, ())
            arms = {name: self._arm(name, table, shared_template) for name, table in file.arms.items()}
            if len(arms) < 2:
                raise BadInput("a study needs at least two arms; the first is the control.", key=("arms",))
            treatments = [treatment for treatment, _ in arms.values()]
            shown = dict.fromkeys(name for each in treatments for name in variables(each.prompt_template))
            text = self._folder.text(file.cases, ("cases",))
            self._cases = read_cases(text, self._folder.label(file.cases), shown)
        self._folder.require_unchanged()
        settings = Settings(
            name=file.name,
            round=file.round,
            repetitions=file.repetitions,
            seed=file.seed,
            strict=file.strict,
            host=file.host,
            arms=[(name, overrides) for name, (_, overrides) in arms.items()],
            graders=file.graders,
            analysis=file.analysis,
        )
        self.draft = Draft(settings, self._cases.cases, treatments)
        self.notes = self._cases.notes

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
                error.file, error.line = self._cases.places[error.case]
            raise

    def _toml(self, name: str) -> TomlFile:
        return TomlFile(self._folder.label(name), self._folder.text(name))

    def _arm(self, name: str, table: Table, shared_template: str | None) -> tuple[Treatment, Table]:
        path, own_keys = ("arms", name), field_names(ArmSection)
        arm = convert({key: value for key, value in table.items() if key in own_keys}, ArmSection, path)
        instructions = self._inline_or_file(arm.instructions, arm.instructions_file, (*path, "instructions"))
        template = self._template(arm.prompt_template, arm.prompt_template_file, path) or shared_template
        overrides = {key: value for key, value in table.items() if key not in own_keys}
        return Treatment(instructions or "", template), overrides

    def _template(self, inline: str | None, name: str | None, path: KeyPath) -> str | None:
        template = self._inline_or_file(inline, name, (*path, "prompt_template"))
        key = (*path, "prompt_template" if name is None else "prompt_template_file")
        if not variables(template):
            raise BadInput("the prompt template names no column. Write one as {{column}}.", key=key)
        if "expected" in variables(template):
            raise BadInput("the prompt template names `expected`, which only graders may see.", key=key)
        return template

    def _inline_or_file(self, inline: str | None, name: str | None, key: KeyPath) -> str | None:
        file_key = (*key[:-1], f"{key[-1]}_file")
        if inline is not None and name is not None:
            raise BadInput(f"set `{key[-1]}` or `{file_key[-1]}`, not both.", key=file_key)
        return inline if name is None else self._folder.text(name, file_key)
