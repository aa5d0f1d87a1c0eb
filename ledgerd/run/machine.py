"""What a run needs of the daemon's machine: room for its attempts, and no sleep."""

import asyncio
import os
import shutil
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path

from ledgerd.environments.limits import usable_memory
from ledgerd_contracts.images import Limits

MEMORY_PER_ATTEMPT = 2**30  # An agent's CLI, and the tests that it runs.
MOST_BY_DEFAULT = 8  # More would mostly meet the provider's rate limit.
INHIBITOR_TIMEOUT_S = 3

# It says when it holds, and ends with its input, so that a daemon that is killed leaves nothing behind.
_HOLDER = ("/bin/sh", "-c", "echo; read line")
_INHIBITOR = (
    ("caffeinate", "-i")
    if sys.platform == "darwin"
    else ("systemd-inhibit", "--what=idle:sleep", "--who=ledgerd", "--why=A trial is running")
)


def fitting_concurrency(cgroups: Path = Path("/sys/fs/cgroup"), engine: Limits | None = None) -> int:
    """A core for each attempt, since one that shares its core runs into its timeout sooner."""
    cores = _usable_cores(cgroups) if sys.platform == "linux" else os.cpu_count() or 1
    memory = usable_memory(cgroups)
    if engine and engine.cpus and engine.memory_mb:  # A laptop's virtual machine has only a part of it.
        cores, memory = min(cores, int(engine.cpus)), min(memory, engine.memory_mb << 20)
    return max(1, min(cores, memory // MEMORY_PER_ATTEMPT, MOST_BY_DEFAULT))


def _usable_cores(cgroups: Path) -> int:
    """A container sees the whole machine, and only its cgroup says what it may use. "max" and -1 are no limit."""
    cores = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroups / each).read_text() for each in files).split())
            cores = min(cores, quota // period) if quota > 0 else cores
    return cores


class SleepInhibitor:
    """Keeps the machine from idle sleep from its making until `release`."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self.problem = asyncio.create_task(self._start(variables))  # Gives a warning, or nothing.

    async def _start(self, variables: dict[str, str]) -> str:
        cause = f"`{_INHIBITOR[0]}` is not installed"
        if shutil.which(_INHIBITOR[0]):
            cause = f"`{_INHIBITOR[0]}` was refused"
            with suppress(OSError):
                self._process = await asyncio.create_subprocess_exec(
                    *_INHIBITOR,
                    *_HOLDER,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=DEVNULL,
                    env=variables,
                    start_new_session=True,
                )
                async with asyncio.timeout(INHIBITOR_TIMEOUT_S):
                    if self._process.stdout and await self._process.stdout.readline():
                        return ""
        return f"ledgerd cannot keep this machine awake, as {cause}. If it goes to sleep, the run waits until it wakes."

    async def release(self) -> None:
        await self.problem
        if (process := self._process) and process.stdin:
            process.stdin.close()
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
