"""Runs one program, and ends its whole process tree when it exits or when the daemon lets go.

The daemon passes this file's text to `python -c`, also inside sandboxes, so it uses only the standard library.
Its argument is the descriptor of a socket, on which the order arrives. It starts for every command, so it takes
the C modules directly: importing `socket`, `signal`, `subprocess` and `json` would treble its time.

Only Linux lets it adopt orphans. Elsewhere it is also given `--group-only`, and process_tree.py ends the rest.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import marshal
import os
import sys

PR_SET_CHILD_SUBREAPER = 36
LAUNCH_FAILED = 127


def hand_over_listener(control: _socket.socket, port: int) -> None:
    """The daemon serves the gateway on it, which is then the only thing that this network can reach."""
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    listener.listen()
    control.sendmsg([b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))])
    listener.close()


def kill(pid: int) -> None:
    """Or the group, if it is negative."""
    try:
        os.kill(pid, _signal.SIGKILL)
    except OSError:
        return


def is_our_child(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return int(status.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except OSError:
        return False


def end_orphans() -> None:
    """Orphans become our children, so killing children until there are none reaches those that left the group."""
    try:
        while True:
            os.waitpid(-1, os.WNOHANG)  # Raises once there are none.
            for pid in filter(is_our_child, filter(str.isdigit, os.listdir("/proc"))):
                kill(int(pid))
            os.wait()
    except OSError:
        return


def end_when_let_go(control: _socket.socket, leader: int) -> None:
    try:
        control.recv(1)
    finally:
        kill(-leader)


class Watcher:
    """Ends the program once it has passed a limit. `code` is that of inside/usage.py."""

    def __init__(self, code: bytes, limits: dict[str, float], folders: list[str], turn: int, *disk: int) -> None:
        self.usage = usage = type(sys)("usage")
        exec(code, vars(usage))
        self.is_first = os.getpid() == 1  # Otherwise /proc shows the whole machine.
        self.limits = {name: value for name, value in limits.items() if self.is_first or name in ("cpus", "disk_mb")}
        self.watch, self.lock, self.passed = usage.Watch(self.limits, [], folders, *disk), _thread.allocate_lock(), None
        usage.restrain(self.limits, [], turn)

    def keep_watching(self, leader: int) -> None:
        self.usage.spare_from_the_kernel()
        while not self.passed:
            self.usage.time.sleep(self.usage.INTERVAL_S)
            with self.lock:
                self.passed = self.watch.passed()
        kill(-1 if self.is_first else -leader)

    def report(self) -> bytes:
        self.lock.acquire()
        passed = self.passed or self.watch.passed(is_last=True)
        return " ".join([passed or "-", str(self.watch.written), *self.limits]).encode()


def main() -> int:
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    control = _socket.socket(fileno=int(sys.argv[1]))
    os.set_inheritable(control.fileno(), False)
    argv, variables, cwd, port, watching = marshal.load(open(control.fileno(), "rb", closefd=False))
    if port:
        hand_over_listener(control, port)
    adopts_orphans = "--group-only" not in sys.argv
    if adopts_orphans and os.getpid() != 1:  # Process 1 adopts them anyway.
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    watcher = Watcher(*watching) if watching else None
    try:
        os.chdir(cwd)
        os.environ["PATH"] = variables.get("PATH", os.defpath)
        program = os.posix_spawnp(argv[0], argv, variables, setsid=True, setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ))
    except (OSError, ValueError) as error:
        print(f"The program could not be started: {error}", file=sys.stderr)
        return LAUNCH_FAILED
    _thread.start_new_thread(end_when_let_go, (control, program))
    if watcher:
        _thread.start_new_thread(watcher.keep_watching, (program,))
    while (ended := os.wait())[0] != program:
        pass
    kill(-1 if os.getpid() == 1 else -program)  # One signal for all, so that none can fork in between.
    if adopts_orphans:
        end_orphans()
    if watcher:
        try:  # noqa: SIM105
            control.send(watcher.report(), _socket.MSG_NOSIGNAL)
        except BrokenPipeError:  # The daemon has let go.
            pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main())
