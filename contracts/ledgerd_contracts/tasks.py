"""A case whose agent works on a whole container, and whose tests give a reward, as a Harbor task's do."""

from typing import Annotated

from msgspec import Meta

from ledgerd_contracts.images import Image, Limits, Workdir
from ledgerd_contracts.records import Record

TESTS_FOLDER = "harbor-tests"  # In `Case.judge`. It becomes /tests.
ANY_HOST = "*"  # That is public.

Seconds = Annotated[float, Meta(gt=0, le=7 * 86_400)]
User = Annotated[str, Meta(pattern=r"^\w[\w.$:-]{0,99}\Z")]
Variables = dict[Annotated[str, Meta(pattern=r"^[^=\x00]+\Z")], Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]]


class Healthcheck(Record):
    """It must succeed before anything else runs in the container."""

    command: str
    interval_s: float = 5
    timeout_s: Seconds = 30
    start_period_s: float = 0  # Failures do not count until then.
    start_interval_s: float = 5
    retries: int = 3


class Phase(Record):
    """How the agent, or the verifier, runs."""

    user: User | None = None  # None: the image's.
    variables: Variables = {}
    network: tuple[str, ...] = ()  # The hosts that it asks for. An agent gets only its arm's.
    timeout_s: Seconds | None = None  # None: the study's.
    healthcheck: Healthcheck | None = None


class Artifact(Record):
    source: str  # A file or folder, which is absolute or in the working folder.
    exclude: tuple[str, ...] = ()


class CollectStep(Record):
    """A command that runs in the agent's container before its artifacts are taken."""

    command: str
    timeout_s: Seconds = 60


class Verifier(Record):
    phase: Phase = Phase()
    is_separate: bool = False  # It gets only the artifacts, and nothing else of the agent's.
    image: Image | None = None  # A separate one's own, which has its tests. None: the case's.
    limits: Limits = Limits()  # A separate one's.
    artifacts: tuple[Artifact, ...] = ()
    collections: tuple[CollectStep, ...] = ()


class ContainerTask(Record):
    agent: Phase = Phase()
    verifier: Verifier = Verifier()
    skills: Workdir | None = None  # A folder of the image, with skills for the agent.
