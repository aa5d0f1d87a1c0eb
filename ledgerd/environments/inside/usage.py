"""Finds out whether an instance's programs have passed a limit. It runs as process 1 there, and sees only them.

Where the kernel holds them to a limit, its counters tell. Otherwise this measures them, several times a second.
The reaper is sent this file's code, so it imports nothing of ledgerd's.
"""

import os
import resource
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

INTERVAL_S = 0.1
LONGEST_STEP_S = 0.05  # Of counting files, between two looks at the rest.
MB = 2**20
CLOCK_OF_FILE_TIMES = 5  # CLOCK_REALTIME_COARSE
OWN_PROCESSES = 1
MACHINE_MEMORY = "machine_memory"
_CGROUP = "/sys/fs/cgroup"


def _numbers(path: str) -> dict[str, int]:
    """From lines of a name and a number. A line that has only a number has the name ""."""
    try:
        with open(path, "rb") as file:
            rows = [line.split()[:2] for line in file]
    except OSError:
        return {}
    rows = [[b"", *row] if len(row) == 1 else row for row in rows if row]
    return {name.decode("latin-1").rstrip(":"): int(value) for name, value in rows if value.isdigit()}


def _cgroup(new: str, old: str, name: str = "") -> int | None:
    """By its files in versions 2 and 1."""
    return _numbers(f"{_CGROUP}/{new}").get(name, _numbers(f"{_CGROUP}/{old}").get(name))


def held_by_kernel(limits: "dict[str, Any]") -> list[str]:
    """An engine may accept a limit and ignore it, so this reads what is in force."""
    quota, period = _cgroup("", "cpu/cpu.cfs_quota_us"), _cgroup("", "cpu/cpu.cfs_period_us")
    for name, value in _numbers(f"{_CGROUP}/cpu.max").items():
        quota, period = int(name) if name.isdigit() else None, value
    memory, processes = _cgroup("memory.max", "memory/memory.limit_in_bytes"), _cgroup("pids.max", "pids/pids.max")
    found = {
        "memory_mb": memory and memory / MB,
        "processes": processes and processes - OWN_PROCESSES,
        "cpus": quota and period and quota / period - 0.001,
    }
    return [name for name, value in found.items() if value and name in limits and value <= limits[name]]


def restrain(limits: "dict[str, Any]", held: list[str], turn: int) -> None:
    """For the process that starts the programs. `turn` spreads neighbours over the cores."""
    if "cpus" in limits and "cpus" not in held:
        cores, wanted = sorted(os.sched_getaffinity(0)), -int(-limits["cpus"] // 1)
        os.sched_setaffinity(0, {cores[(turn * wanted + each) % len(cores)] for each in range(wanted)})
    if "processes" in limits and "processes" not in held and _counts_its_own_processes():
        # A fork bomb outruns any watcher. This stops it just past the limit, for every user but root.
        most, hard = limits["processes"] * 2, resource.getrlimit(resource.RLIMIT_NPROC)[1]
        resource.setrlimit(resource.RLIMIT_NPROC, (most if hard < 0 else min(most, hard),) * 2)
    _offer_to_the_kernel(1000)


def _counts_its_own_processes() -> bool:
    """Since Linux 5.14, a user namespace does. Otherwise that limit would count all of the user's."""
    major, minor = (int(each.partition("-")[0]) for each in os.uname().release.split(".")[:2])
    try:
        with open("/proc/self/uid_map", "rb") as file:
            return (major, minor) >= (5, 14) and file.read().split() != [b"0", b"0", b"4294967295"]
    except OSError:
        return False


def spare_from_the_kernel() -> None:
    """For a watcher that has restrained itself in order to start the programs."""
    _offer_to_the_kernel(0)


def _offer_to_the_kernel(score: int) -> None:
    """Where memory runs out, it ends the process with the highest score first."""
    try:
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write(str(score))
    except OSError:
        return


def process_ids() -> list[int]:
    return [int(each) for each in os.listdir("/proc") if each.isdigit() and each != "1"]


def file_time_ns() -> int:
    return time.clock_gettime_ns(CLOCK_OF_FILE_TIMES)


def _used_bytes(folder: str) -> int:
    try:
        status = os.statvfs(folder)
    except OSError:
        return 0
    return (status.f_blocks - status.f_bfree) * status.f_frsize


class Watch:
    def __init__(
        self, limits: "dict[str, Any]", held: list[str], folders: list[str], since_ns: int, written: int
    ) -> None:
        """Files in `folders` count if they changed after `since_ns`. So far they take at most `written` bytes."""
        self._limits, self._held, self._folders, self._since_ns = limits, held, folders, since_ns
        self.written = written
        self._used = _used_bytes(folders[0])
        self._counting: Iterator[int] | None = None
        self._counted = 0

    def passed(self, is_last: bool = False) -> str | None:
        """The name of a limit, or MACHINE_MEMORY."""
        limits, held = self._limits, self._held
        if "memory_mb" in held and _cgroup("memory.events", "memory/memory.oom_control", "oom_kill"):
            # The kernel counts the same where its whole machine has run out.
            peak_mb = (_cgroup("", "memory/memory.max_usage_in_bytes") or 0) / MB
            is_own = _cgroup("memory.events", "", "oom") or peak_mb > 0.9 * limits["memory_mb"]
            return "memory_mb" if is_own else MACHINE_MEMORY
        if "processes" in held and _cgroup("pids.events", "pids/pids.events", "max"):
            return "processes"
        if watched := {"memory_mb", "processes"}.intersection(limits).difference(held):
            ids = process_ids()
            if len(ids) > limits.get("processes", len(ids)):
                return "processes"
            statuses = {each: _numbers(f"/proc/{each}/status") for each in ids}
            if (
                "processes" in watched
                and sum(each.get("Threads", 0) for each in statuses.values()) > limits["processes"]
            ):
                return "processes"
            if "memory_mb" in watched and self._takes_too_much_memory(statuses):
                return "memory_mb"
        return "disk_mb" if "disk_mb" in limits and self._takes_too_much_disk(is_last) else None

    def _takes_too_much_memory(self, statuses: dict[int, dict[str, int]]) -> bool:
        room_kb = self._limits["memory_mb"] * 1024 - _used_bytes("/dev/shm") // 1024
        rough = {pid: each.get("RssAnon", 0) + each.get("VmSwap", 0) for pid, each in statuses.items()}
        shared = max((each.get("RssShmem", 0) for each in statuses.values()), default=0)
        room_kb -= max(0, shared - _used_bytes("/dev/shm") // 1024)
        if sum(rough.values()) <= room_kb:
            return False
        # Forked processes share pages, which only this slower count tells apart.
        exact = (_numbers(f"/proc/{pid}/smaps_rollup") for pid in rough)
        return bool(sum(each.get("Pss_Anon", each.get("Pss", 0)) + each.get("SwapPss", 0) for each in exact) > room_kb)

    def _takes_too_much_disk(self, is_last: bool) -> bool:
        """Counting files is slow, so it waits until the whole disk has grown by enough."""
        most, used = self._limits["disk_mb"] * MB, _used_bytes(self._folders[0])
        self.written, self._used = self.written + max(0, used - self._used), used
        if self.written > most and (is_last or self._counting is None):
            self._counting, self._counted, self.written = self._sizes(), 0, 0
        deadline = time.monotonic() + LONGEST_STEP_S
        for size in self._counting or ():
            self._counted += size
            if self._counted > most:
                return True
            if not is_last and time.monotonic() > deadline:
                return False
        self._counting, self._counted, self.written = None, 0, self.written + self._counted
        return False

    def _sizes(self) -> "Iterator[int]":
        seen, folders, devices = set(), list(self._folders), {os.stat(each).st_dev for each in self._folders}
        # A file that was deleted takes its room for as long as it is open.
        folders += (f"/proc/{each}/fd" for each in process_ids())
        while folders:
            is_open = (folder := folders.pop()).startswith("/proc/")
            try:
                entries = list(os.scandir(folder))
            except OSError:
                continue
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=is_open)
                except OSError:
                    continue
                if not is_open and entry.is_dir(follow_symlinks=False) and entry.path not in ("/proc", "/sys", "/dev"):
                    folders.append(entry.path)
                is_new = status.st_ctime_ns >= self._since_ns and (status.st_dev, status.st_ino) not in seen
                if is_new and (not is_open or (status.st_nlink == 0 and status.st_dev in devices)):
                    seen.add((status.st_dev, status.st_ino))
                    yield status.st_blocks * 512
                else:
                    yield 0
