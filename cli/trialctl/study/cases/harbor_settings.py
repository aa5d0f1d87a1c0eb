"""The keys of a Harbor task's task.toml, in their present and earlier spellings."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ledgerd.allowlist import parse_host
from ledgerd_contracts.images import Limits
from ledgerd_contracts.tasks import ANY_HOST, Healthcheck

Size = Annotated[str, Meta(pattern=r"^\s*[0-9]{1,9}(\.[0-9]+)?[GMKgmk]\s*\Z")]
Pause = Annotated[float, Meta(ge=0, le=86_400)]
_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.S)
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


class Networked(Struct, frozen=True):
    network_mode: Literal["no-network", "public", "allowlist"] | None = None
    allowed_hosts: list[str] = []

    def hosts(self, otherwise: tuple[str, ...]) -> tuple[str, ...]:
        """Raises ValueError."""
        if self.network_mode == "allowlist":
            return tuple(str(parse_host(each)) for each in self.allowed_hosts)
        return {None: otherwise, "no-network": (), "public": (ANY_HOST,)}[self.network_mode]


class HealthcheckTable(Struct, frozen=True):
    command: str
    interval_sec: Pause = 5
    timeout_sec: float = 30
    start_period_sec: Pause = 0
    start_interval_sec: Pause = 5
    retries: int = 3


class EnvironmentTable(Networked, frozen=True):
    build_timeout_sec: float = 600
    docker_image: str | None = None
    os: str = "linux"
    cpus: float | None = None
    memory_mb: int | None = None
    storage_mb: int | None = None
    memory: Size | None = None
    storage: Size | None = None
    gpus: int = 0
    gpu_types: list[str] = []
    tpu: Any = None
    mcp_servers: list[Any] = []
    env: dict[str, str] = {}
    skills_dir: str | None = None
    healthcheck: HealthcheckTable | None = None
    workdir: str | None = None
    allow_internet: bool = True

    def network(self) -> tuple[str, ...]:
        return self.hosts((ANY_HOST,) * self.allow_internet)

    def limits(self) -> Limits:
        memory, disk = self.memory_mb or _megabytes(self.memory), self.storage_mb or _megabytes(self.storage)
        return Limits(memory or None, self.cpus or None, disk or None)

    def readiness(self) -> Healthcheck | None:
        if (it := self.healthcheck) is None:
            return None
        return Healthcheck(
            it.command, it.interval_sec, it.timeout_sec, it.start_period_sec, it.start_interval_sec, it.retries
        )

    def obstacles(self) -> Iterator[str]:
        if self.os.lower() != "linux":
            yield f"it is for {self.os[:20]}, not Linux"
        if self.gpus or self.tpu:
            yield f"it needs a {'GPU' if self.gpus else 'TPU'}"
        if self.mcp_servers:
            yield "it has `mcp_servers`"


class AgentTable(Networked, frozen=True):
    timeout_sec: float | None = None
    user: str | int | None = None


class CollectTable(Struct, frozen=True):
    command: str
    service: str = "main"
    timeout_sec: float = 60
    user: str | int | None = None


class VerifierTable(AgentTable, frozen=True):
    timeout_sec: float | None = 600
    env: dict[str, str] = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentTable | None = None
    collect: list[CollectTable] = []


class ArtifactTable(Struct, frozen=True):
    source: str
    exclude: list[str] = []
    service: str = "main"


class SolutionTable(Struct, frozen=True):
    env: dict[str, str] = {}


class TaskFile(Struct, frozen=True):
    metadata: dict[str, Any] = {}
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    environment: EnvironmentTable = EnvironmentTable()
    solution: SolutionTable = SolutionTable()
    artifacts: list[str | ArtifactTable] = []
    steps: list[Any] = []

    def obstacles(self) -> Iterator[str]:
        """All that keeps it from running here."""
        verifier, environments = self.verifier, [self.environment, *filter(None, [self.verifier.environment])]
        if self.steps:
            yield "it has several `steps`"
        for each in environments:
            yield from each.obstacles()
        services = {each.service for each in self.artifacts if isinstance(each, ArtifactTable)}
        if (services | {each.service for each in verifier.collect}) - {"main"}:
            yield "it collects from another service"
        if any(each.user not in (None, self.agent.user) for each in verifier.collect):
            yield "it collects as another user than the agent"
        if verifier.environment and verifier.environment_mode == "shared":
            yield "its verifier is `shared`, and has an `environment` too"
        for value in (*verifier.env.values(), *(value for each in environments for value in each.env.values())):
            if (template := _TEMPLATE.fullmatch(value)) and template[2] is None:
                yield f"it needs your ${template[1][:60]}, and no variable of yours enters a container"


def _megabytes(size: str | None) -> int:
    return int(float(size.strip()[:-1]) * _MEGABYTES[size.strip()[-1].upper()]) if size else 0


def variables_of(written: Mapping[str, str]) -> dict[str, str]:
    """`${NAME:-default}` gives its default. This machine's variables may hold keys, and are never read."""
    templates = {name: _TEMPLATE.fullmatch(value) for name, value in written.items()}
    return {name: (found[2] or "") if (found := templates[name]) else value for name, value in written.items()}


def unknown_keys(table: Mapping[str, Any]) -> Iterator[str]:
    """Harbor passes over them too, but a later Harbor may not."""
    for name, kind in (("agent", AgentTable), ("verifier", VerifierTable), ("environment", EnvironmentTable)):
        yield from (f"{name}.{key}" for key in table.get(name, ()) if key not in kind.__struct_fields__)
