"""Runs one program, and ends its whole process tree when it exits or when the daemon lets go.

The daemon passes this file's text to `python -c`, also inside sandboxes, so it uses only the standard library.
Its one argument is the descriptor of a socket, on which the order arrives as a line of JSON.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
LAUNCH_FAILED = 127


def hand_over_listener(control: socket.socket, port: int) -> None:
    """The daemon serves the gateway on it, which is then the only thing that this network can reach."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        socket.send_fds(control, [b"\n"], [listener.fileno()])


def children() -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def end_tree(leader: int) -> None:
    """Orphans become our children, so killing children until there are none reaches those that left the group."""
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for child in children():
                with suppress(OSError):
                    os.kill(child, signal.SIGKILL)
            os.wait()


def end_when_let_go(control: socket.socket, leader: int) -> None:
    with suppress(OSError):
        control.recv(1)
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    control = socket.socket(fileno=int(sys.argv[1]))
    order = json.loads(control.makefile("rb").readline())
    if order["port"]:
        hand_over_listener(control, order["port"])
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        program = subprocess.Popen(order["argv"], env=order["variables"], cwd=order["cwd"], start_new_session=True)
    except (OSError, ValueError) as error:
        print(f"The program could not be started: {error}", file=sys.stderr)
        return LAUNCH_FAILED
    threading.Thread(target=end_when_let_go, args=(control, program.pid), daemon=True).start()
    while (ended := os.wait())[0] != program.pid:
        pass
    end_tree(program.pid)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main())
