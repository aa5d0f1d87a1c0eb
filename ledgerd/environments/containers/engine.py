"""The command line that Docker and Podman share. It already knows the user's contexts, virtual machines and logins."""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ledgerd.environments.output_capture import Stderr
from ledgerd.environments.process import read_chunks
from ledgerd_contracts import Unavailable
from ledgerd_contracts.images import Limits

INFO_TIMEOUT_S = 30
CALL_TIMEOUT_S = 1800
STOP_PATIENCE_S = 15
STEP_PATIENCE_S = 10
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_STOPPABLE = str(Path(__file__).with_name("stoppable.py"))
_START = {
    ("docker", True): "Start Docker Desktop, or whatever runs your Docker engine",
    ("docker", False): "Start it with `sudo systemctl start docker`, and see that your user may run `docker info`",
    ("podman", True): "Start it with: podman machine start",
    ("podman", False): "See that your user can run `podman info`",
}


class EngineError(OSError):
    def __init__(self, problem: str, output: str) -> None:
        super().__init__(f"{problem}: {output.strip()[-500:]}" if output.strip() else problem)
        self.problem, self.output = problem, output


@dataclass(frozen=True)
class Machine:
    platform: str
    memory_mb: int
    cpus: int
    accepts: frozenset[str]  # The limits for which it has a flag. It may still ignore them.
    is_podman: bool  # Also where it is installed as `docker`.


def platform_of(architecture: str) -> str:
    return f"linux/{_ARCHITECTURES.get(architecture, architecture)}"


def _machine_of(info: dict[str, Any]) -> Machine:
    if host := info.get("host"):
        controllers = {"memory_mb": "memory", "cpus": "cpu", "processes": "pids"}
        accepts = (name for name, each in controllers.items() if each in (host.get("cgroupControllers") or ()))
        return Machine(platform_of(host["arch"]), host["memTotal"] >> 20, host["cpus"], frozenset(accepts), True)
    if info["OSType"] != "linux":
        raise ValueError(" ".join(info.get("ServerErrors") or ["it does not run Linux containers"]))
    flags = {"memory_mb": "MemoryLimit", "cpus": "CpuCfsQuota", "processes": "PidsLimit"}
    accepts = (name for name, each in flags.items() if info.get(each))
    return Machine(platform_of(info["Architecture"]), info["MemTotal"] >> 20, info["NCPU"], frozenset(accepts), False)


class Engine:
    machine: Machine  # Once it has been found available.

    def __init__(self, name: str, program: str | None, variables: Mapping[str, str]) -> None:
        self.name, self._program, self.variables = name, shutil.which(program or name), dict(variables)

    def unavailable(self) -> Unavailable | None:
        if self._program is None:
            return Unavailable("sandbox_missing", f"Install {self.name.title()}, and put `{self.name}` on the PATH")
        try:
            self.machine = _machine_of(json.loads(self.ask("info", "--format", "{{json .}}")))
        except (OSError, ValueError, KeyError) as error:
            said = " ".join((error.output if isinstance(error, EngineError) else str(error)).split())[-400:]
            fix = _START[self.name, sys.platform == "darwin"]
            return Unavailable("engine_unreachable", f"{fix}. `{self.name} info` said: {said.rstrip('.') or error}")
        return None

    def command(self, *arguments: str) -> list[str]:
        return [self._program or self.name, *arguments]

    def ask(self, *arguments: str) -> str:
        """For what it answers at once. Raises OSError."""
        try:
            done = subprocess.run(
                self.command(*arguments),
                env=self.variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=INFO_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise EngineError(f"`{self.name} {arguments[0]}` gave no answer", "") from None
        if done.returncode:
            raise EngineError(f"`{self.name} {arguments[0]}` exited with {done.returncode}", done.stderr)
        return done.stdout

    def inspect(self, image: str) -> dict[str, Any] | None:
        with suppress(EngineError):
            return dict(json.loads(self.ask("image", "inspect", "--", image))[0])
        return None

    async def call(
        self,
        *arguments: str,
        stdin: IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
        timeout_s: float = CALL_TIMEOUT_S,
        variables: Mapping[str, str] = {},
    ) -> str:
        """Gives the end of what it printed. Raises OSError."""
        steps_s = STEP_PATIENCE_S * (arguments[0] == "build" and self.machine.is_podman)
        guard = [sys.executable, "-I", _STOPPABLE, str(steps_s)] if arguments[0] in ("build", "pull") else []
        process = await asyncio.create_subprocess_exec(
            *guard,
            *self.command(*arguments),
            env=self.variables | dict(variables),
            stdin=subprocess.PIPE if guard else stdin or subprocess.DEVNULL,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE if stdout else subprocess.STDOUT,
            start_new_session=True,
        )
        said, what = Stderr(), f"`{self.name} {arguments[0]}`"
        reading = asyncio.create_task(read_chunks(process.stderr or process.stdout, said.feed))
        try:
            async with asyncio.timeout(timeout_s):
                await asyncio.shield(reading)
                await process.wait()
        except TimeoutError:
            raise EngineError(f"{what} ran for more than {timeout_s:g} s", said.finish()[0]) from None
        finally:
            if process.stdin:
                process.stdin.close()
            elif process.returncode is None:
                process.terminate()
            await asyncio.wait([reading], timeout=STOP_PATIENCE_S)
            reading.cancel()
        if process.returncode:
            raise EngineError(f"{what} exited with {process.returncode}", said.finish()[0])
        return said.finish()[0]

    async def unpack(self, archive: IO[bytes], container: str) -> None:
        with tempfile.TemporaryDirectory() as folder:  # Podman 4 leaves a copy of it among the temporary files.
            await self.call("cp", "-", f"{container}:/", stdin=archive, variables={"TMPDIR": folder})

    async def network_flags(self) -> list[str]:
        """For what needs the network. A Docker that was started with no bridge has only its machine's own to give."""
        try:
            if not self.machine.is_podman:
                await self.call("network", "inspect", "bridge")
        except EngineError:
            return ["--network=host"]
        return []

    def limit_flags(self, limits: Limits) -> Sequence[str]:
        flags = {
            "memory_mb": limits.memory_mb and [f"--memory={limits.memory_mb}m", f"--memory-swap={limits.memory_mb}m"],
            "cpus": limits.cpus and [f"--cpus={min(limits.cpus, self.machine.cpus):g}"],
            "processes": limits.processes and [f"--pids-limit={limits.processes + 1}"],  # One is the supervisor.
        }
        return [flag for name in sorted(self.machine.accepts) for flag in flags[name] or ()]
