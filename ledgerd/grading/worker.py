"""A process that runs graders, so that none can crash or stall the daemon. Its argument is a socket's descriptor."""

import ctypes
import os
import signal
import socket
import struct
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

import msgspec

from ledgerd.registry import described, installed
from ledgerd_contracts import (
    Answer,
    Bench,
    Case,
    Evidence,
    Grade,
    Grader,
    Job,
    JobResult,
    ModelRequest,
    Outcome,
    Output,
)
from ledgerd_contracts.dialects import Dialect
from ledgerd_contracts.graders import JudgeModel

LENGTH = struct.Struct(">I")

PR_SET_PDEATHSIG = 1
ReplyT = TypeVar("ReplyT")


class Task(msgspec.Struct):
    plugin: str
    version: str
    options: dict[str, Any]
    case: Case
    evidence: Evidence
    judge: JudgeModel | None


class FromWorker(msgspec.Struct, tag=True):
    pass


class ListPaths(FromWorker):
    pass


class Read(FromWorker):
    path: str


class Run(FromWorker):
    job: Job


class Ask(FromWorker):
    request: ModelRequest


class Done(FromWorker):
    grade: Grade


Need = ListPaths | Read | Run | Ask


def framed(message: object) -> bytes:
    """JSON, after its length."""
    data = msgspec.json.encode(message)
    return LENGTH.pack(len(data)) + data


class WorkerBench:
    """The worker's end of the socket, and the Bench that graders get."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._incoming = self._socket.makefile("rb")
        self.judge: JudgeModel | None = None

    @property
    def dialects(self) -> list[Dialect]:
        return installed().dialects_of(self.judge.provider_api, self.judge.name) if self.judge else []

    def send(self, message: object) -> None:
        self._socket.sendall(framed(message))

    def receive(self, kind: type[ReplyT]) -> ReplyT:
        if not (length := self._incoming.read(LENGTH.size)):
            raise SystemExit
        return msgspec.json.decode(self._incoming.read(*LENGTH.unpack(length)), type=kind)

    def paths(self) -> list[str]:
        self.send(ListPaths())
        return self.receive(list[str])

    def read(self, path: str) -> bytes | None:
        self.send(Read(path))
        return next(iter(self.receive(list[bytes])), None)

    def run(self, argv: list[str], stdin: bytes = b"") -> Output:
        return self.run_job(Job(argv, stdin)).output

    def run_job(self, job: Job) -> JobResult:
        self.send(Run(job))
        return self.receive(JobResult)

    def ask(self, request: ModelRequest) -> Answer:
        self.send(Ask(request))
        return self.receive(Answer)


@lru_cache(maxsize=256)
def _grader(plugin: str, version: str, options: bytes) -> Grader[Any]:
    kind = installed().graders.find(plugin, version=version)
    if kind.version != version:
        raise RuntimeError(f"it is now at version {kind.version}, and the plan has {version}")
    return kind(msgspec.json.decode(options, type=kind.options_type))


def examine(grader: Callable[[], Grader[Any]], case: Case, evidence: Evidence, bench: Bench) -> Grade:
    """The one place where a grader is called, in a worker or not."""
    try:
        # These would give the arm away.
        grade = grader().examine(case, msgspec.structs.replace(evidence, delivery={}, features=()), bench)
        if not isinstance(grade, Grade):
            return Grade(Outcome.ERROR, f"The grader gave {type(grade).__name__} instead of a Grade.")
        return msgspec.json.decode(msgspec.json.encode(grade), type=Grade)
    except Exception as error:
        return Grade(Outcome.ERROR, f"The grader failed: {described(error)}")


def _end_with_the_daemon(descriptor: int) -> None:
    """A grader that is stuck would never notice that its socket has closed, and may not let a thread run."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        return
    import psutil

    daemon = psutil.Process(os.getppid())
    if os.fork() == 0:
        try:
            os.close(descriptor)
            daemon.wait()
        finally:
            os.killpg(0, signal.SIGKILL)


def main() -> None:
    _end_with_the_daemon(int(sys.argv[1]))
    bench = WorkerBench(int(sys.argv[1]))
    installed()  # Before it says that it is ready, so that no grader's time goes on this.
    bench.send(None)
    while True:
        task = bench.receive(Task)
        bench.judge, grader = task.judge, partial(_grader, task.plugin, task.version, msgspec.json.encode(task.options))
        bench.send(Done(examine(grader, task.case, task.evidence, bench)))


if __name__ == "__main__":
    main()
