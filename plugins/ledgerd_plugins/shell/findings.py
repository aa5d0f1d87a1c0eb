"""What is learnt about a command: partly known values, findings and how they add up, and the bounds on the work."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

ANYTHING = "\x00"
# A file name, revision or number. It is taken to be plain: never an option, never shell syntax.
NAME = "\x01"
# Any number of such names, as a glob gives.
NAMES = "\x02"

_MARKER = re.compile(f"[{ANYTHING}{NAME}{NAMES}]")

COMMAND_CHARACTERS_MAX = 1_000_000
EXPANDED_CHARACTERS_MAX = 4_000_000
OUTLINE_TOKENS_MAX = 5_000
STEPS_MAX = 100_000
DEPTH_MAX = 64
VARIABLES_MAX = 128
UNROLLED_ITEMS_MAX = 32

GIT_ACTIONS = ("commit", "push", "tag")
PROCESS_PIPE = "/dev/fd/63"


def is_literal(value: str) -> bool:
    return _MARKER.search(value) is None


def may_be_option(value: str) -> bool:
    return value.startswith(("-", ANYTHING))


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


class UnreadableError(Exception):
    """The text is not bash, or is past a limit."""


class Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._characters = 0
        self._depth = 0

    def spend(self, *, steps: int = 1, characters: int = 0) -> None:
        self._steps += steps
        self._characters += characters
        if self._steps > STEPS_MAX or self._characters > EXPANDED_CHARACTERS_MAX:
            raise UnreadableError("the command takes too much work")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.spend()
        if self._depth >= DEPTH_MAX:
            raise UnreadableError("the command is nested too deeply")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1


_SINKS = vocabulary(f"/dev/null /dev/zero /dev/stdout /dev/stderr /dev/tty /dev/fd/1 /dev/fd/2 {PROCESS_PIPE}")


@dataclass(frozen=True, slots=True)
class Findings:
    mutates: bool = False
    unknown: bool = False
    reads: bool = False
    searches: bool = False
    writes: bool = False
    git_may_hide: bool = False
    git: tuple[int, ...] = (0,) * len(GIT_ACTIONS)
    output: str = ANYTHING
    # Only those that the command names. The walker drops them after each command, so that they never pile up.
    files_read: tuple[str, ...] = ()
    files_written: tuple[str, ...] = ()

    def __add__(self, other: "Findings") -> "Findings":
        """Both happen. What they print together is not tracked."""
        return Findings(
            self.mutates or other.mutates,
            self.unknown or other.unknown,
            self.reads or other.reads,
            self.searches or other.searches,
            self.writes or other.writes,
            self.git_may_hide or other.git_may_hide,
            tuple(mine + theirs for mine, theirs in zip(self.git, other.git, strict=True)),
            ANYTHING,
            self.files_read + other.files_read,
            self.files_written + other.files_written,
        )

    def printing(self, output: str) -> "Findings":
        return replace(self, output=output)

    def when(self, condition: object) -> "Findings":
        return self if condition else HARMLESS


HARMLESS = Findings()
LISTS_NAMES = Findings(output=NAMES)
READS = Findings(reads=True)
SEARCHES = Findings(searches=True)
WRITES = Findings(mutates=True, writes=True)
BOOKKEEPING = Findings(mutates=True)
# Not known to be harmless, but no way to run git.
UNKNOWN = Findings(unknown=True)
# Runs code that cannot be seen, which may do anything.
UNSEEN = Findings(unknown=True, git_may_hide=True)


def git_action(action: str) -> Findings:
    return Findings(mutates=True, git=tuple(int(action == each) for each in GIT_ACTIONS))


def writing_to(*paths: str) -> Findings:
    files = [path for path in paths if path not in _SINKS]
    if any(not path.startswith(("/dev/fd/", "/dev/tcp/", "/dev/udp/")) for path in files):
        return Findings(mutates=True, writes=True, files_written=tuple(files))
    return UNKNOWN.when(files)


def reading_from(*paths: str) -> Findings:
    files = tuple(path for path in paths if path != "-" and not path.startswith("/dev/"))
    return Findings(reads=True, files_read=files).when(files)
