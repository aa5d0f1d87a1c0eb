"""What the daemon and a worker tell each other."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

from ledgerd.allowlist import Allowlist
from ledgerd.repositories.packs import Repository
from ledgerd.run.setups import SetUpReport
from ledgerd.study.draft import Draft
from ledgerd_contracts import Case, Failure, Job, JobResult
from ledgerd_contracts.codes import Isolation
from ledgerd_contracts.hosts import ProviderApi
from ledgerd_contracts.plans import ArmDesign
from ledgerd_contracts.views import Finding

PROTOCOL = 2  # Raise it when a worker of the version before could get a job or an attempt wrong.
TAKEN = "taken"  # The code of the refusal after which a worker has simply nothing to do.

Secret = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Name = Annotated[str, Meta(max_length=200)]


class Claim(Struct, frozen=True):
    ticket: Secret


class Introduction(Struct, frozen=True):
    protocol: int
    process: Secret  # New whenever the worker starts, so that it is then probed again.
    name: Name  # As Dask knows it.
    address: Name


class Source(Struct, frozen=True, kw_only=True):
    """What one case's workspace is made from, with nothing that is only for judges."""

    draft: Draft
    isolation: Isolation
    base: Case | None = None  # What its image is prepared from.
    repository: Repository | None = None  # The worker asks for the pieces that it lacks.
    needs_images: bool = False  # Some case of the study does, and all of them run in one kind of environment.
    policy: Allowlist | None = None  # The daemon's, under which a task's verifier gets its hosts.
    image_ids: dict[str, str] = {}  # By recipe, the container images that this trial has used so far.


class Assignment(Source, frozen=True, kw_only=True):
    """One arm and one case, with nothing that is only for judges, and no provider's key."""

    arm: ArmDesign
    provider_api: ProviderApi
    lease_s: float
    rules: int = 1
    network: Allowlist | None = None  # With the daemon's policy, and the providers' hosts to refuse.
    sandbox: str | None = None  # The one in which this worker was probed.
    max_result_bytes: int | None = None


class SetUpJob(Struct, frozen=True, tag=True):
    source: Source
    arms: list[Assignment] = []  # With no case. Their programs must run in a container image that it makes.


class ProbeJob(Struct, frozen=True, tag=True):
    arms: list[Assignment]  # On the first case.
    known_faults: list[list[str]]  # Each arm's features that are not to be tried.
    runs_code: bool


class GradingJob(Struct, frozen=True, tag=True):
    """One command of a grader. The worker asks for the attempt's changes."""

    source: Source
    case: Case  # With the files that are only for judges.
    contents: dict[str, bytes]
    environment: str | None  # The grader's, in the worker's ledgerd.toml.
    timeout_s: float
    job: Job


WorkerJob = SetUpJob | ProbeJob | GradingJob


class NextStep(Struct, frozen=True):
    """Do the job and ask again; or claim the attempt; or, with neither, just ask again."""

    job: WorkerJob | None = None
    may_claim: bool = False
    lease_s: float = 0
    max_result_bytes: int = 0


class WorkerFinding(Finding, frozen=True):
    """The same, in a request."""

    @classmethod
    def of(cls, findings: list[Finding]) -> list["WorkerFinding"]:
        return [cls(*astuple(each)) for each in findings]


class ProbeReport(Struct, frozen=True):
    sandbox: str
    hosts: list[WorkerFinding]
    features: list[WorkerFinding]


class JobReport(Struct, frozen=True):
    """It has the field that goes with its job."""

    set_ups: list[SetUpReport] = []  # Empty if this worker's sandbox needs nothing prepared.
    probe: ProbeReport | None = None
    graded: JobResult | None = None
    error: str = ""  # A grader's command, or an arm's program in a new image, could not be run.


class Piece(Struct, frozen=True):
    data: bytes


class Heartbeat(Struct, frozen=True):
    """The answer to a heartbeat."""

    failure: Failure | None = None  # The attempt has ended.
    withdrawal: Failure | None = None  # It is cancelled, or its authorization is gone.
    expired: bool = False  # Its token is dead, though a result will still be taken.
