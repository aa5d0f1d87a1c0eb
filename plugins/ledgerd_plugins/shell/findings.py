"""What is learnt about one piece of a command, and how pieces add up."""

from dataclasses import dataclass, replace

from .values import ANYTHING, NAMES, vocabulary

GIT_ACTIONS = ("commit", "push", "tag")
PROCESS_PIPE = "/dev/fd/63"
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
        return WRITES
    return UNKNOWN.when(files)


def reading_from(*paths: str) -> Findings:
    return READS.when(any(path != "-" and not path.startswith("/dev/") for path in paths))
