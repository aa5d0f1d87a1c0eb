"""Runs an engine's build or pull, and stops it when its own input closes, so also when the daemon is killed.

Its arguments are the seconds for which to end the build's steps first, and the command. Podman, when it is signalled,
leaves the running step and its container behind. When a step fails, it clears up.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil


def stop(command: subprocess.Popen[bytes], patience_s: float) -> None:
    os.read(sys.stdin.fileno(), 1)
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        with suppress(psutil.Error, OSError):
            for each in psutil.Process(command.pid).children(recursive=True):
                if os.getsid(each.pid) != os.getsid(0):  # It is in the step's container.
                    each.kill()
        time.sleep(0.1)
    command.terminate()


def main() -> int:
    # Through us, or a dead daemon's closed pipe would end it before it has cleared up.
    command = subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    threading.Thread(target=stop, args=(command, float(sys.argv[1])), daemon=True).start()
    for line in command.stdout or ():
        with suppress(OSError):
            os.write(sys.stdout.fileno(), line)
    return command.wait()


if __name__ == "__main__":
    sys.exit(main())
