"""Ends a command's whole process tree on a system where no process can adopt orphans, such as macOS.

Its arguments are the tree's mark, a descriptor to pass on, and the command. It is a process of its own, so that the
tree ends even if the daemon is killed.
"""

import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

import psutil

MARK = "LEDGERD_PROCESS_TREE"  # A variable, which every process of the tree inherits unless it is dropped.
LOOK_INTERVAL_S = 0.2
LOOKS_TO_BE_SURE = 3
OUTPUT_PATIENCE_S = 2
MAX_ROUNDS = 100  # A process that cannot be killed must not hold up its attempt's result.


class Tree:
    """A process belongs to it if its parent does, if it shares a session with one that does, or if it has the mark."""

    def __init__(self, mark: str) -> None:
        self._mark, self._own = mark, psutil.Process()
        self._members: set[psutil.Process] = set()  # Compared by start time too, so a reused id is no member.
        # Of the last looks. A member can start another and exit in the middle of one, which then sees neither.
        self._sessions: deque[set[int]] = deque(maxlen=LOOKS_TO_BE_SURE)
        self._unmarked: set[psutil.Process] = set()

    def look(self) -> set[psutil.Process]:
        """Gives the members that are running."""
        running = {}
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if (process := psutil.Process(pid)) != self._own and process.status() != psutil.STATUS_ZOMBIE:
                    running[process] = process.ppid(), os.getsid(pid)
        members = {each for each in running if each in self._members or self._is_marked(each)}
        self._unmarked = running.keys() - members
        while True:
            parents = {self._own.pid, *(each.pid for each in members)}
            sessions = {running[each][1] for each in members} - {os.getsid(0)}
            known = sessions.union(*self._sessions)
            found = {each for each, (parent, session) in running.items() if parent in parents or session in known}
            if found <= members:
                self._members = members
                self._sessions.append(sessions)
                return members
            members |= found

    def end(self) -> None:
        for _ in range(MAX_ROUNDS):
            members = self.look()
            if not any(self._sessions):
                return
            for member in members:
                with suppress(psutil.Error):
                    member.kill()

    def _is_marked(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return process not in self._unmarked and process.environ().get(MARK) == self._mark
        return False


def relay(source: int, target: int) -> None:
    """The command has pipes of its own, so that a process that got away cannot keep the daemon's open."""
    with suppress(OSError), open(target, "wb", closefd=False) as output:
        while data := os.read(source, 2**16):
            output.write(data)
            output.flush()


def main() -> int:
    mark, descriptor, *argv = sys.argv[1:]
    tree, pipe = Tree(mark), subprocess.PIPE
    command = subprocess.Popen(argv, stdout=pipe, stderr=pipe, pass_fds=[int(descriptor)])
    outputs = [(each.fileno(), target) for each, target in ((command.stdout, 1), (command.stderr, 2)) if each]
    relays = [threading.Thread(target=relay, args=each, daemon=True) for each in outputs]
    for each in relays:
        each.start()
    os.close(int(descriptor))
    (waiting := threading.Thread(target=command.wait)).start()
    while waiting.is_alive():
        tree.look()
        waiting.join(LOOK_INTERVAL_S)
    tree.end()
    for each in relays:
        each.join(OUTPUT_PATIENCE_S)
    return command.returncode if command.returncode >= 0 else 128 - command.returncode


if __name__ == "__main__":
    os._exit(main())
