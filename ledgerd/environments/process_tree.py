"""Ends a command's whole process tree on a system where no process can adopt orphans, such as macOS.

Its arguments are the tree's mark, a descriptor to pass on, and the command. It is a process of its own, so that the
tree ends even if the daemon is killed.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

MARK = "LEDGERD_PROCESS_TREE"  # A variable, which every process of the tree inherits unless it is dropped.
LOOK_INTERVAL_S = 0.2
MAX_ROUNDS = 100  # A process that cannot be killed must not hold up its attempt's result.


class Tree:
    """A process belongs to it if its parent does, if it shares a session with one that does, or if it has the mark."""

    def __init__(self, mark: str) -> None:
        self._mark, self._own = mark, psutil.Process()
        self._members: set[psutil.Process] = set()  # Compared by start time too, so a reused id is no member.
        self._sessions: set[int] = set()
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
            known = sessions | self._sessions
            found = {each for each, (parent, session) in running.items() if parent in parents or session in known}
            if found <= members:
                self._members, self._sessions = members, sessions
                return members
            members |= found

    def end(self) -> None:
        for _ in range(MAX_ROUNDS):
            if not (members := self.look()):
                return
            for member in members:
                with suppress(psutil.Error):
                    member.kill()

    def _is_marked(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return process not in self._unmarked and process.environ().get(MARK) == self._mark
        return False


def main() -> int:
    mark, descriptor, *argv = sys.argv[1:]
    tree, command = Tree(mark), subprocess.Popen(argv, pass_fds=[int(descriptor)])
    os.close(int(descriptor))
    (waiting := threading.Thread(target=command.wait)).start()
    while waiting.is_alive():
        tree.look()
        waiting.join(LOOK_INTERVAL_S)
    tree.end()
    return command.returncode if command.returncode >= 0 else 128 - command.returncode


if __name__ == "__main__":
    sys.exit(main())
