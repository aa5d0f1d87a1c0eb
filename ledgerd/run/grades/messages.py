"""What the daemon and a grading worker say to each other: JSON, each after its length."""

import struct
from typing import Any

import msgspec

from ledgerd_contracts import Case, Evidence, Grade, Job, ModelRequest
from ledgerd_contracts.graders import JudgeModel

LENGTH = struct.Struct(">I")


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
    data = msgspec.json.encode(message)
    return LENGTH.pack(len(data)) + data
