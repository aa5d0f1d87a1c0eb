"""A container image that a study or a case names, and the resources that its programs may use."""

import re
from typing import Annotated

from msgspec import Meta

from ledgerd_contracts.files import Tree
from ledgerd_contracts.records import Record

_A_NAME = "the name of an image, such as python:3.12. A file to build goes under `dockerfile`"
ImageName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:/@-]{0,499}\Z", extra={"expected": _A_NAME})]
Workdir = Annotated[str, Meta(pattern=r"^/[^\x00-\x1f]{0,999}\Z", extra={"expected": "a full path, such as /app"})]
Megabytes = Annotated[int, Meta(ge=32, le=10**8)]
Cpus = Annotated[float, Meta(ge=0.1, le=4096)]
Processes = Annotated[int, Meta(ge=16, le=4_000_000)]


class Image(Record):
    """It has a `name`, by which the engine finds or pulls it, or else a `dockerfile`."""

    name: ImageName | None = None
    dockerfile: str | None = None  # Its text.
    context: Tree = {}  # The files that it may copy.
    from_commit: bool = False  # The context also has the files of the commit at which the case's set-up runs.
    target: str | None = None  # The stage to build.
    arguments: dict[str, str] = {}  # For its ARGs.
    workdir: Workdir | None = None  # Where the workspace is. None: the image's own WORKDIR.
    timeout_s: Annotated[float, Meta(gt=0, le=10**6)] = 1800  # For pulling or building it.

    def bases(self) -> list[str]:
        """What its Dockerfile's FROM lines name."""
        return re.findall(r"^[ \t]*FROM\s+(?:--\S+\s+)*(\S+)", self.dockerfile or "", re.I | re.M)


class Limits(Record):
    """For all of an instance's programs together. None: not limited here."""

    memory_mb: Megabytes | None = None
    cpus: Cpus | None = None
    disk_mb: Megabytes | None = None  # Beyond what it starts with.
    processes: Processes | None = None  # Threads count too.

    def over(self, other: "Limits") -> "Limits":
        return Limits(*(getattr(self, name) or getattr(other, name) for name in self.__struct_fields__))
