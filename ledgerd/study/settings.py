"""The keys of `study.toml`. Keys beyond these, under a host or a grader, are that plugin's options."""

from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, dataclass_transform

import msgspec
from msgspec import Meta

from ledgerd.errors import BadInput, KeyPath
from ledgerd.text.figures import Usd
from ledgerd.text.toml import Seconds
from ledgerd_contracts.codes import AtCap, Measure, QuestionType, Scope, Stopping
from ledgerd_contracts.images import Cpus, ImageName, Limits, Megabytes, Processes, Workdir

Table = dict[str, Any]
Whole = Annotated[int, Meta(ge=0, le=10**15)]
AtLeastOne = Annotated[int, Meta(ge=1, le=10**7)]

Retries = Annotated[int, Meta(ge=0, le=10)]

LATEST = 2
# Of a case that starts from a commit.
GRADERS_ONLY = frozenset({"solution", "patch", "test_patch", "fail_to_pass", "pass_to_pass"})


@dataclass_transform(frozen_default=True)
class Section(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out of the frozen bytes, so a key added later changes no earlier plan."""


class MedianShiftSection(Section):
    points: Annotated[float, Meta(ge=0, le=100)] = 5.0
    iqr: Annotated[float, Meta(gt=0, le=101)] = 10.0
    repetitions: AtLeastOne = 3


class AnalysisSection(Section):
    scope: Scope = Scope.FROZEN
    alpha: Annotated[float, Meta(ge=1e-6, le=0.5)] = 0.05
    margin: Annotated[float, Meta(ge=1e-6, lt=1)] | None = None
    stopping: Stopping = Stopping.FIXED
    effect: Annotated[float, Meta(ge=0.001, lt=1)] | None = None
    control_rate: Annotated[float, Meta(ge=0, le=1)] = 0.5
    score: str | None = None
    range: tuple[float, float] | None = None
    lower_is_better: bool = False
    gate: str | list[str] = []
    median_shift: MedianShiftSection = MedianShiftSection()
    measure: Measure | None = None
    extensions: Whole | None = None
    at_cap: AtCap | None = None
    holdout: Annotated[float, Meta(ge=0, lt=1)] = 0
    holdout_name: str | None = None  # The study whose split this one keeps.


class SplitAt(StrEnum):
    HEADINGS = "headings"
    LIST_ITEMS = "list-items"


class AblationSection(Section):
    file: str
    split_at: SplitAt = SplitAt.HEADINGS
    level: Annotated[int, Meta(ge=1, le=6)] | None = None
    max_sections: Annotated[int, Meta(ge=2, le=31)] | None = None
    margin: Annotated[float, Meta(ge=1e-6, lt=1)] | None = None  # For the study that confirms a trimmed file.


class QuestionSection(Section):
    ask: Annotated[str, Meta(pattern=r"\S", max_length=2000)]
    type: QuestionType
    choices: list[str] = []
    scale: tuple[int, int] | None = None
    good: str | list[str] = []
    lower_is_better: bool = False
    allow_unresolved: bool = False
    each: str | None = None
    if_empty: str | int | None = None
    predicted: str | None = None
    judge: str | None = None
    primary: bool = False


class ReviewSection(Section):
    questions: dict[str, QuestionSection]
    guide: Annotated[str, Meta(pattern=r"\S", max_length=200_000)]
    raters: Annotated[int, Meta(ge=1, le=20)] = 2
    task: str | None = None


class SetupSection(Section):
    command: Annotated[str, Meta(pattern=r"\S", max_length=100_000)]
    files: list[str] = []  # Globs for further files that its result depends on.
    python: str | None = None  # The program that makes its virtual environment.
    timeout_s: Seconds = 1800


class ImageTable(Section):
    """`[setup]` in a case.toml."""

    image: ImageName | None = None
    dockerfile: Annotated[str, Meta(pattern=r"\S")] | None = None
    target: Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")] | None = None
    build_args: dict[str, str] = {}
    workdir: Workdir | None = None
    timeout_s: Seconds = 1800


class SetupTable(ImageTable):
    """`[setup]` in study.toml. It is frozen as an image and a `SetupSection`, either of which may be absent."""

    command: Annotated[str, Meta(pattern=r"\S", max_length=100_000)] | None = None
    files: list[str] = []
    python: str | None = None

    def section(self) -> SetupSection | None:
        if self.command is not None:
            return SetupSection(self.command, self.files, self.python, self.timeout_s)
        if not (self.image or self.dockerfile):
            raise BadInput("`setup.command` is missing. Give it, an `image` or a `dockerfile`.", key=("setup",))
        for name in ("files", "python"):
            if getattr(self, name):
                raise BadInput(f"`{name}` needs a `command` beside it.", key=("setup", name))
        return None


def require_under_setup(keys: Collection[str], path_of: Callable[[str], KeyPath] = lambda _: ()) -> None:
    for key in sorted({"image", "dockerfile", "workdir"}.intersection(keys)):
        raise BadInput(f"`{key}` belongs under [setup].", key=(*path_of(key), key))


class StudyFile(Section):
    name: str
    cases: str
    host: Table
    arms: dict[str, Table]
    graders: dict[str, Table] = {}
    repetitions: AtLeastOne = 1
    round: AtLeastOne = 1
    seed: Whole = 0
    strict: bool = False
    prompt_template: str | None = None
    prompt_template_file: str | None = None
    files: dict[str, str] = {}  # For every arm: each place in the workspace, and its source in the study.
    analysis: AnalysisSection = AnalysisSection()
    review: Table | None = None
    edition: AtLeastOne = 1
    retries: Retries | None = None
    setup: SetupTable | None = None
    repository: str | dict[str, str] | None = None  # Where the cases' clone is; or each one's, by its name in them.
    leave_out: list[str] = []  # Ids of cases, with * and ?.
    ablation: AblationSection | None = None


class ArmSection(Section):
    """An arm may also override any key of `[host]`."""

    instructions: str | None = None
    instructions_file: str | None = None
    prompt_template: str | None = None
    prompt_template_file: str | None = None
    files: dict[str, str] = {}
    agent_files: Annotated[str, Meta(pattern=r"\S")] | None = None
    without: list[str] = []
    inline_skill: str | None = None
    max_bytes: Whole | None = None
    forbidden: list[Annotated[str, Meta(pattern=r"\S")]] = []
    edited_files: dict[str, str] = {}  # Files that it has already, each with the study's file whose text it takes.


class HostSection(Section):
    plugin: str
    provider: str | None = None
    model: str | None = None
    max_output_tokens: AtLeastOne | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    reasoning_effort: Annotated[str, Meta(pattern=r"^[A-Za-z]{1,20}\Z")] | None = None
    timeout_s: Seconds = 600
    idle_timeout_s: Seconds = 300
    resends: Annotated[int, Meta(ge=0, le=8)] = 2
    max_usd_per_attempt: Usd | None = None
    max_requests_per_attempt: AtLeastOne | None = None
    extra_models: list[str] = []
    environment: str | None = None
    contained: bool = False
    login: str | None = None
    network: list[str] = []
    memory_mb: Megabytes | None = None
    cpus: Cpus | None = None
    disk_mb: Megabytes | None = None
    processes: Processes | None = None

    @property
    def limits(self) -> Limits:
        return Limits(self.memory_mb, self.cpus, self.disk_mb, self.processes)


# A host that was written before these, with an option of the same name, keeps it.
LATER_HOST_KEYS = {"network", "memory_mb", "cpus", "disk_mb", "processes"}


class GraderSection(Section):
    plugin: str
    required: bool = True
    cases: list[str] = []  # Ids, with * and ?.
    where: dict[str, str | int | float | bool] = {}
    timeout_s: Seconds | None = None
    environment: str | None = None
    provider: str | None = None
    model: str | None = None
    max_output_tokens: AtLeastOne = 1024
    max_input_bytes: AtLeastOne = 32_000


JUDGE_KEYS = {"provider", "model", "max_output_tokens", "max_input_bytes"}


class Defaults(NamedTuple):
    retries: int
    own_output_limit: bool
    own_tools: bool
    extensions: int  # Like `at_cap`, only with fixed stopping.
    at_cap: AtCap


# Every default in which the editions differ.
EDITIONS = {
    1: Defaults(retries=0, own_output_limit=False, own_tools=False, extensions=0, at_cap=AtCap.WAIT),
    2: Defaults(retries=2, own_output_limit=True, own_tools=True, extensions=1, at_cap=AtCap.ANALYSE),
}
_CHANGES = (
    "`retries` from 0 to 2; an agent's output limit from ledgerd's (8,192 for the CLIs) to its own; "
    "its tools from a short list to all its own; `extensions` from 0 to 1; "
    "a run that the cap ends from having units missing to being analysed as far as it got"
)


def defaults_of(edition: int, rules: int) -> Defaults:
    """The editions agreed under the first rules, and a plan that was frozen then stays as it was."""
    return EDITIONS[1 if rules == 1 else edition]


def require_known(edition: int) -> None:
    if edition > LATEST:
        raise BadInput(f"this ledgerd knows editions 1 and {LATEST}. Write one, or upgrade it.", key=("edition",))


def note_about(edition: int) -> list[str]:
    note = f"This study is of edition 1. With edition {LATEST}, these defaults would change: {_CHANGES}."
    return [note] * (edition < LATEST)
