"""The resources that an instance may use, and whose doing it is when its programs use more."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from ledgerd.environments.inside.usage import MACHINE_MEMORY
from ledgerd_contracts import Cause, Failure
from ledgerd_contracts.images import Limits

# Well above what agents and their builds use, since passing a default costs the study a unit.
MEMORY_MB = 16_384
DISK_MB = 32_768
PROCESSES = 4096
LEAST_DISK_MB = 1024
_WORDS = {"memory_mb": "{:,} MB of memory", "disk_mb": "{:,} MB of disk", "processes": "{:,} processes and threads"}


def usable_memory(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """A container sees the whole machine, and only its cgroup says what it may use. "max" is no limit."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for file in ("memory.max", "memory/memory.limit_in_bytes") if sys.platform == "linux" else ():
        with suppress(OSError, ValueError):
            memory = min(memory, int((cgroups / file).read_text()))
    return memory


def default_limits(capacity: Limits) -> Limits:
    """They leave the neighbours and the daemon a part of a small machine. The cores are shared fairly anyway."""
    memory_mb = min(MEMORY_MB, capacity.memory_mb * 2 // 3) if capacity.memory_mb else MEMORY_MB
    disk_mb = min(DISK_MB, max(LEAST_DISK_MB, capacity.disk_mb // 2)) if capacity.disk_mb else DISK_MB
    return Limits(memory_mb, None, disk_mb, PROCESSES)


def limit_failure(name: str, in_force: Limits, own: Limits) -> Failure:
    if name == MACHINE_MEMORY:
        return Failure(
            Cause.DEFAULT_LIMIT, "the engine's machine ran out of memory. Give it more, or lower --concurrency"
        )
    used = f"it used more than {_WORDS[name].format(getattr(in_force, name))}"
    if getattr(own, name):
        return Failure(Cause.RESOURCE_LIMIT, f"{used}, which is its `{name}`")
    return Failure(Cause.DEFAULT_LIMIT, f"{used}, which is ledgerd's default. Set `{name}` under [host] to change it")
