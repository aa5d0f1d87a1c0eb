"""All that a host can reach."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ledgerd.environments.instance import EnvironmentInstance, InstanceSpec
from ledgerd.gateway.connection import Connection
from ledgerd.plans.arms import Arm
from ledgerd.repositories.agent_files import is_agent_file
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import Answer, ModelRequest, Output, Place, Program

MAX_LOGS = 5000
MAX_LOG_BYTES = 64 * 2**10


def instance_spec(arm: Arm) -> InstanceSpec:
    return InstanceSpec(
        arm.program,
        arm.toolchain,
        read_only=arm.setup.contained,
        allowlist=arm.network,
        limits=arm.settings.limits,
        npm_package=arm.host.npm_package,
    )


def agent_files_at(start: StartingState) -> dict[str, bytes]:
    """The arm's files, and those of the case's own that configure an agent."""
    paths = sorted(path for path in start.paths() if path in start.treatment.files or is_agent_file(path))
    return {path: data for path, data in zip(paths, start.originals(paths), strict=True) if data is not None}


def login_files(arm: Arm) -> dict[str, bytes]:
    """Raises OSError."""
    return {arm.host.login_file: Path(arm.login.file).read_bytes()} if arm.login and arm.host.login_file else {}


class HostContext:
    def __init__(
        self,
        connection: Connection | None,
        instance: EnvironmentInstance | None,
        home_files: dict[str, bytes] | None = None,
        private: dict[str, object] | None = None,
    ) -> None:
        self.connection, self._instance, self._home_files = connection, instance, home_files or {}
        self.private = private or {}
        self.follow_ups: Sequence[str] = ()
        self.outputs: list[Output] = []

    async def ask(self, request: ModelRequest) -> Answer:
        if self.connection is None:
            raise RuntimeError("this is no paid attempt, so only its programs can make requests")
        return await self.connection.ask(request)

    @property
    def place(self) -> Place:
        return self._own_instance().place

    async def execute(self, program: Program) -> Output:
        if self.connection and self.connection.closed.is_set():
            return Output([], "", None)
        home_files, self._home_files = {**self._home_files, **program.home_files}, {}
        output = await self._own_instance().execute(replace(program, home_files=home_files), program.timeout_s)
        self.outputs.append(output)
        return replace(output, logs=await self._logs(program.log_folder)) if program.log_folder else output

    async def _logs(self, folder: str) -> dict[str, bytes]:
        """The agent can write there too, so their number and size are bounded."""
        instance = self._own_instance()
        found = await asyncio.to_thread(lambda: list(islice(instance.backend.walk("home", folder), MAX_LOGS)))
        return await instance.read("home", [path for path, stamp in found if stamp.size <= MAX_LOG_BYTES])

    def _own_instance(self) -> EnvironmentInstance:
        if self._instance is None:
            raise RuntimeError("only a host in agent mode can run programs")
        return self._instance
