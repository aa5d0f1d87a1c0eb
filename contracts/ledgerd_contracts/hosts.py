"""The interface of a host: the thing that runs one attempt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

from msgspec import Meta

from ledgerd_contracts.codes import Mode
from ledgerd_contracts.dialects import Dialect
from ledgerd_contracts.evidence import Evidence
from ledgerd_contracts.features import Feature, FeatureUse, Models
from ledgerd_contracts.models import Answer, ModelRequest
from ledgerd_contracts.options import Options
from ledgerd_contracts.programs import Installed, Output, Place, Program

OptionsT = TypeVar("OptionsT", bound=Options)
# A dialect's `provider_api`.
ProviderApi = Annotated[str, Meta(extra_json_schema={"anyOf": [{"enum": ["anthropic", "openai"]}, {"type": "string"}]})]


@dataclass(frozen=True, slots=True)
class Setup(Generic[OptionsT]):
    """One arm, as its host sees it."""

    options: OptionsT
    instructions: str
    provider_api: ProviderApi
    model: str
    max_output_tokens: int
    reasoning_effort: str | None
    extra_models: tuple[str, ...] = ()
    program: Installed | None = None
    contained: bool = False  # No tools, and an empty read-only workspace.
    uses_login: bool = False  # A subscription login is in the home, and there is no gateway.
    dialects: Sequence[Dialect] = ()  # Those that its provider speaks, the usual one first.
    own_output_limit: bool = False  # The study leaves it to the program, so the host should set none.
    own_tools: bool = False  # The study leaves the program its own tools and defaults.
    network: tuple[str, ...] = ()  # The hosts that it may reach.
    has_follow_ups: bool = False  # Some case has several user turns.
    files: Mapping[str, bytes] = field(default_factory=dict)  # The arm's. In an attempt, also the case's agent files.
    own_features: frozenset[str] = frozenset()  # The labels of those that set the arm apart, and so must work.
    subscription: bool = False  # The gateway adds a subscription's login, for which `Place.token` stands in.


class Loading(Enum):
    """What a host does with a file in its workspace."""

    ALWAYS = auto()  # Sends its text.
    BY_DESCRIPTION = auto()  # Offers the description in its front matter, and sends the rest on request.
    SETTINGS = auto()  # Takes hooks or permissions from it.
    IF_READ = auto()  # Nothing, unless the agent opens it.
    BY_NAME = auto()  # A command. Offers its description or first line, and sends it for a prompt that starts `/NAME`.


class Attempt(Protocol):
    """What the daemon gives a host for the length of one attempt."""

    async def ask(self, request: ModelRequest) -> Answer:
        """Send one request through the gateway, which caps, meters, records and, where safe, resends it."""

    @property
    def private(self) -> Mapping[str, Any]:
        """The case's values in the host's `private_columns`."""

    @property
    def follow_ups(self) -> Sequence[str]:
        """The user's later turns, for a host that `takes_follow_ups`. Each is sent when the last is answered."""

    @property
    def place(self) -> Place:
        """In agent mode only."""

    async def execute(self, program: Program) -> Output:
        """In agent mode only. Returns when its whole process tree is gone, with what it printed until then."""


class Host(ABC, Generic[OptionsT]):
    """Constructed once per attempt, after its PREPARED is on disk. It never sees a key or `expected`."""

    name: ClassVar[str]
    version: ClassVar[str]  # Frozen in the plan. Change it when behaviour changes.
    earlier: ClassVar["tuple[type[Host[Any]], ...]"] = ()  # Its older versions, for the plans that froze them.
    correction: ClassVar[str] = ""  # What this version does better than those, in one sentence.
    mode: ClassVar[Mode]
    options_type: ClassVar[type[Options]] = Options
    default_provider: ClassVar[str] = "openai"
    default_max_output_tokens: ClassVar[int] = 1024
    # Its program's usual output limit, for edition 2. A request that names none is sent with this one.
    own_max_output_tokens: ClassVar[int | None] = None
    least_request_bytes: ClassVar[int] = 0  # Its own prompt and tools, for working out the least cap.
    version_arguments: ClassVar[tuple[str, ...] | None] = None  # Without them, the program's digest is its version.
    permission_options: ClassVar[tuple[str, ...]] = ()  # Arms that differ in these are confounded.
    answer_tools: ClassVar[frozenset[str] | None] = None  # Those left when contained; None if it cannot be.
    login_file: ClassVar[str | None] = None  # Where in the home its subscription login goes.
    takes_follow_ups: ClassVar[bool] = False
    npm_package: ClassVar[str | None] = (
        None  # Where a container gets its program, if the daemon's copy cannot run there.
    )
    example_options: ClassVar[Mapping[str, Any]] = {}  # With which the conformance kit runs it.

    def __init__(self, setup: Setup[OptionsT]) -> None:
        self.setup = setup

    @classmethod
    def check(cls, setup: Setup[OptionsT]) -> None:
        """Raise SetupError if this arm cannot run. Called at freeze."""

    @classmethod
    def only_request(cls, setup: Setup[OptionsT], prompt: str) -> ModelRequest | None:
        """The request of a host that makes exactly one. Other hosts need `max_usd_per_attempt`."""
        return None

    @classmethod
    def first_request(cls, setup: Setup[OptionsT], prompt: str) -> ModelRequest | None:
        """Where it is known beforehand, so that `plan` can name what the gateway would refuse in it."""
        return cls.only_request(setup, prompt)

    @classmethod
    def private_columns(cls, options: OptionsT) -> tuple[str, ...]:
        """Columns that the host needs and the model must not be shown."""
        return ()

    @classmethod
    def check_case(cls, setup: Setup[OptionsT], private: Mapping[str, Any]) -> None:
        """Raise SetupError if a case with these private columns cannot run. Called at freeze."""

    @classmethod
    def program_name(cls, options: OptionsT) -> str | None:
        """The program for the daemon to find, pin and make visible in the sandbox."""
        return None

    @classmethod
    def loading(cls, setup: Setup[OptionsT], path: str, files: Mapping[str, bytes]) -> Loading:
        """For one of the workspace's `files`. Raise SetupError if it is meant for the model and would be ignored."""
        return Loading.IF_READ

    @classmethod
    def models(cls, setup: Setup[OptionsT]) -> Models:
        """Asked before `check`, when `setup.model` may be empty. The answer is frozen."""
        return Models()

    @classmethod
    def features(cls, setup: Setup[OptionsT]) -> Sequence[Feature]:
        """Those that `setup.files` declare. Never raises: what is wrong with one is its `problem`."""
        return ()

    @classmethod
    def switched_off(cls, setup: Setup[OptionsT]) -> Mapping[str, str]:
        """What its program has when people run it, and not in this arm, each with the reason."""
        return {}

    async def try_features(self, attempt: Attempt) -> Sequence[FeatureUse]:
        """For the free probe, before it runs a session: checks what a short session might never reach."""
        return ()

    @classmethod
    def probe_options(cls, options: OptionsT) -> OptionsT | None:
        """Options under which it runs a model's shell commands and no study code. None probes the sandbox alone."""
        return None

    @classmethod
    def shell_call(cls, command: str) -> tuple[str, dict[str, Any]] | None:
        """The tool and arguments with which a model has it run a command, for the probe and the conformance kit."""
        return None

    async def login_problem(self, attempt: Attempt) -> str | None:
        """None only if the program confirms that its login is a subscription."""
        return "it cannot use a login"

    @abstractmethod
    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        """Do the task once. Report a failure in the evidence, and never retry."""


HostClass = type[Host[Any]]
