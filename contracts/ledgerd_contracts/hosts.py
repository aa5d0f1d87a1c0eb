"""The interface of a host: the thing that runs one attempt."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from ledgerd_contracts.codes import Mode
from ledgerd_contracts.evidence import Evidence
from ledgerd_contracts.models import Answer, ModelRequest
from ledgerd_contracts.options import Options

OptionsT = TypeVar("OptionsT", bound=Options)
ProviderApi = Literal["openai", "anthropic"]


@dataclass(frozen=True, slots=True)
class Setup(Generic[OptionsT]):
    """One arm, as its host sees it."""

    options: OptionsT
    instructions: str
    provider_api: ProviderApi
    model: str
    max_output_tokens: int
    reasoning_effort: str | None


class Attempt(Protocol):
    """What the daemon lends a host for the length of one attempt."""

    async def ask(self, request: ModelRequest) -> Answer:
        """Send one request through the gateway, which caps, meters, records and, where safe, resends it."""


class Host(ABC, Generic[OptionsT]):
    """Constructed once per attempt, after its PREPARED is on disk. It never sees a key or `expected`."""

    name: ClassVar[str]
    version: ClassVar[str]  # Frozen in the plan. Change it when behaviour changes.
    mode: ClassVar[Mode]
    options_type: ClassVar[type[Options]] = Options
    default_provider: ClassVar[str] = "openai"
    default_max_output_tokens: ClassVar[int] = 1024

    def __init__(self, setup: Setup[OptionsT]) -> None:
        self.setup = setup

    @classmethod
    def check(cls, setup: Setup[OptionsT]) -> None:
        """Raise SetupError if this arm cannot run. Called at freeze."""

    @classmethod
    def only_request(cls, setup: Setup[OptionsT], prompt: str) -> ModelRequest | None:
        """The request of a host that makes exactly one. Other hosts need `max_usd_per_attempt`."""
        return None

    @abstractmethod
    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        """Do the task once. Report a failure in the evidence, and never retry."""


HostClass = type[Host[Any]]
