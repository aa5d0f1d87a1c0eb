"""The manual's own code blocks."""

import marshal
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.forking import FORK

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands(page, number, instead=None):
    """A block of shell commands, with the reader's own values put for its placeholders."""
    script = blocks(page, "sh")[number]
    for placeholder, value in (instead or {}).items():
        assert placeholder in script
        script = script.replace(placeholder, str(value))
    return script


def run_shell(site, script, code=0, **variables):
    with _forking_trialctl() as (function, line):
        result = subprocess.run(
            ["bash", "-ec", function + script if FORK in site.env else script],
            env=site.env | variables,
            cwd=site.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            pass_fds=[line],
        )
    assert result.returncode == code, f"{script}\n{result.stdout}\n{result.stderr}"
    return result.stdout


@contextmanager
def _forking_trialctl():
    """Gives a shell function, and the descriptor that it needs. A folder on the PATH would restart the daemon."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    threading.Thread(target=_take_orders, args=[ours], daemon=True).start()
    with theirs:
        relay = [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py")), str(theirs.fileno())]
        yield f'trialctl() {{ {shlex.join(relay)} "$(type -P trialctl)" "$@"; }}; ', theirs.fileno()


def _take_orders(line):
    with line:
        while (message := socket.recv_fds(line, 2**17, 4))[0]:
            threading.Thread(target=_carry_out, args=[*marshal.loads(message[0]), *message[1]], daemon=True).start()


def _carry_out(argv, variables, cwd, result, stdin, stdout, stderr):
    try:
        code = subprocess.call(argv, env=variables, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
        os.write(result, b"%d" % (code if code >= 0 else 128 - code))
    finally:
        for each in (result, stdin, stdout, stderr):
            os.close(each)
