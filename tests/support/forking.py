"""Starts ledgerd's Python processes by forking one that has already imported everything.

`subprocess` is used as ever, and gives a true child with its own arguments, variables, folder and descriptors. Only a
process whose variables hold FORK is forked, and it forks those that it starts in turn. Any other runs its executable.
"""

import atexit
import ctypes
import fcntl
import gc
import importlib
import itertools
import os
import pickle
import pkgutil
import platform
import re
import resource
import runpy
import signal
import socket
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

FORK = "FORK_IN_TESTS"
PROJECT = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())
SCRIPTS = {str(Path(sys.executable).with_name(name)) for name in (*PROJECT["project"]["scripts"], "dask")}
# Python sets the first for itself where it finds no locale.
AT_START = {"LC_CTYPE": "C.UTF-8"}
READ_AT_START = re.compile(r"(?!PYTHONPATH$|PYTHONDONTWRITEBYTECODE$)(PYTHON|LD_|LANG|LC_|SSL_|TZ$)")
IMPORTED_LATE_BY_LIBRARIES = ("httpcore2", "genai_prices.data")
STARTS_AFRESH = (["submit"], ["plan"])  # These often replace a daemon whose settings a test has changed.
ENVIRON_BYTES = 2**14
SYS_CLONE = {"x86_64": 56, "aarch64": 220}.get(platform.machine()) if sys.platform == "linux" else None
CLONE_PARENT, CLONE_CHILD_CLEARTID, CLONE_CHILD_SETTID = 0x8000, 0x200000, 0x1000000
PR_GET_TID_ADDRESS = 40
MADV_COLLAPSE = 25

_fork_exec = subprocess._fork_exec
_libc = ctypes.PyDLL(None, use_errno=True)


@dataclass
class Order:
    argv: list[str]  # A script or `-m` and a module, then the arguments.
    variables: dict[str, str]
    cwd: str
    descriptors: list[int]  # The numbers that those sent along are to have.
    new_session: bool
    umask: int
    open_files: tuple[int, int]


def _python_arguments(argv):
    match argv:
        case [script, *_] if script in SCRIPTS:
            return argv
        case [python, "-P", "-m", *_] if python == sys.executable:
            return argv[2:]
        case [python, script, *_] if python == str(Path(sys.executable).with_name("python")) and script.endswith(".py"):
            return argv[1:]
    return None


def _can_be_given_late(variables):
    return len(_environ(variables)) < ENVIRON_BYTES and not any(
        READ_AT_START.match(name) and AT_START.get(name) != value for name, value in variables.items()
    )


def _environ(variables):
    return b"".join(os.fsencode(f"{name}={value}\0") for name, value in variables.items())


def _fork_through(lines):
    turns, lock = itertools.cycle(lines), threading.Lock()

    def fork_exec(*given):
        argv, _, _, kept, cwd, pairs, stdin, _, _, stdout, _, stderr, _, ready, _, new_session, *_ = given
        variables = dict(os.environ if pairs is None else (os.fsdecode(each).split("=", 1) for each in pairs))
        argv = _python_arguments([*map(os.fsdecode, argv)])
        if not (argv and FORK in variables and _can_be_given_late(variables)):
            return _fork_exec(*given)
        sent = {number: number if each == -1 else each for number, each in enumerate((stdin, stdout, stderr))}
        sent |= {each: each for each in kept if each != ready}
        umask = int(re.search(r"Umask:\s*(\d+)", Path("/proc/self/status").read_text())[1], 8)
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        order = Order(argv, variables, str(Path(cwd or "").absolute()), [*sent], new_session, umask, open_files)
        with lock:
            line = next(turns)
            socket.send_fds(line, [pickle.dumps(vars(order))], [ready, *sent.values()])
            return int(line.recv(32))

    subprocess._fork_exec = fork_exec


@contextmanager
def fork_servers():
    """Two take turns, so that a client and its daemon often differ in their hash seeds, as they would for a user."""
    lines, servers = [], []
    for _ in range(2):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            argv, room = [sys.executable, "-P", __file__, str(theirs.fileno())], {"ROOM": "." * ENVIRON_BYTES}
            room["OPENBLAS_NUM_THREADS"] = "1"  # Libraries import NumPy, and a server must have no threads.
            servers.append(subprocess.Popen(argv, env=room, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]))
        lines.append(ours)
    _fork_through(lines)
    try:
        yield
    finally:
        subprocess._fork_exec = _fork_exec
        for line, server in zip(lines, servers, strict=True):
            line.close()
            server.wait()


def import_everything():
    own = [
        importlib.import_module(module.name)
        for name in PROJECT["tool"]["importlinter"]["root_packages"]
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}.")
        if not module.name.endswith(".__main__")
    ]
    sources = "".join(Path(each.__file__).read_text() for each in own)
    for name in (*re.findall(r"^ +(?:from|import) (\w[\w.]*)", sources, re.M), *IMPORTED_LATE_BY_LIBRARIES):
        with suppress(ImportError):
            importlib.import_module(name)


def _use_huge_pages():
    """Most of a fork and an exit goes to page tables, which this shrinks. A kernel before 6.1 refuses, harmlessly."""
    for span in re.findall(r"^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap])?$", Path("/proc/self/maps").read_text(), re.M):
        start, end = (int(each, 16) for each in span)
        _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), MADV_COLLAPSE)


def _fork_a_sibling():
    """As `os.fork`, but the new process is a child of our parent, who ordered it."""
    thread_id = ctypes.c_void_p()  # Where the C library keeps it.
    _libc.prctl(PR_GET_TID_ADDRESS, ctypes.byref(thread_id))
    flags = CLONE_PARENT | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | signal.SIGCHLD
    ctypes.pythonapi.PyOS_BeforeFork()
    # One processor takes the address as the fourth argument, and the other as the fifth.
    pid = _libc.syscall(SYS_CLONE, ctypes.c_ulong(flags), None, None, thread_id, thread_id)
    (ctypes.pythonapi.PyOS_AfterFork_Parent if pid else ctypes.pythonapi.PyOS_AfterFork_Child)()
    if pid < 0:
        raise OSError(ctypes.get_errno(), "no process could be forked")
    return pid


def _serve(line):
    """Returns only in a new process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        message, descriptors, *_ = socket.recv_fds(line, 2**17, 64)
        if not message:
            os._exit(0)
        if not (pid := _fork_a_sibling()):
            line.close()
            return Order(**pickle.loads(message)), descriptors
        _close(descriptors)
        line.send(b"%d" % pid)


def _may_start_others(order):
    """A server costs a second fork. A process that has none can still start others from their executables."""
    from ledgerd.home import Home, lock_holder

    if Path(order.argv[0]).name != "trialctl" or "LEDGERD_HOME" not in order.variables or "demo" in order.argv:
        return "ledgerd.grading.worker" not in order.argv
    if os.path.exists(f"{order.variables.get('TRIALCTL_HOME')}/remote.json"):  # noqa: PTH110 (it never raises)
        return False
    with suppress(OSError, ValueError):
        return order.argv[1:2] in STARTS_AFRESH or not lock_holder(Home(Path(order.variables["LEDGERD_HOME"])))
    return True


def _close(descriptors):
    for each in descriptors:
        os.close(each)


def _take_descriptors(order, line, ready, descriptors):
    """Gives the line, which may have had to move."""
    resource.setrlimit(resource.RLIMIT_NOFILE, order.open_files)
    before = [line.detach(), ready, *descriptors]
    line, *moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, max(order.descriptors) + 1) for each in before]
    _close(before)
    for each, number in zip(moved[1:], order.descriptors, strict=True):
        os.dup2(each, number)
    _close(moved)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        mode, buffering = "w" if number else "r", 1 if name == "stderr" else -1
        stream = open(number, mode, buffering, errors=getattr(sys, name).errors, newline="\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    return socket.socket(fileno=line)


def _take_variables(variables):
    os.environ.clear()
    # Tests hunt for secrets in /proc/PID/environ, which shows this memory and never what is set later.
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[47:49])
    ctypes.memmove(start, _environ(variables).ljust(end - start, b"\0"), end - start)
    os.environ.update(AT_START | variables)
    sys.path[:0] = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    sys.dont_write_bytecode = "PYTHONDONTWRITEBYTECODE" in variables
    sys.modules.pop("sitecustomize", None)
    with suppress(ImportError):
        importlib.import_module("sitecustomize")


def _run(argv):
    if argv[0] == "-m":
        sys.argv = argv[1:]
        sys.modules.pop(f"{argv[1]}.__main__" if hasattr(sys.modules.get(argv[1]), "__path__") else argv[1], None)
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = argv
        sys.path.insert(0, str(Path(argv[0]).parent))
        runpy.run_path(argv[0], run_name="__main__")


def _exit_at_once(codes):
    """Taking every module apart would cost more than most commands do."""
    if codes and isinstance(codes[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(codes[0])


def main():
    line, codes = socket.socket(fileno=int(sys.argv[1])), []
    atexit.register(_exit_at_once, codes)
    gc.disable()
    import_everything()
    warming = runpy.run_path(str(Path(__file__).with_name("warming.py")))
    warming["warm_up"]()
    gc.freeze()
    gc.enable()
    _use_huge_pages()
    while True:
        order, (ready, *descriptors) = _serve(line)
        if order.new_session:
            os.setsid()
        # A server for its own children, made before it has run anything.
        ours, line = socket.socketpair(type=socket.SOCK_SEQPACKET)
        if not (has_server := _may_start_others(order)) or os.fork():
            break
        ours.close()
        _close([ready, *descriptors])
    line.close()
    os.chdir(order.cwd)
    os.umask(order.umask)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _take_variables(order.variables)
    if "PYTHONPATH" in order.variables:
        warming["forget_plugins"]()
    ours = _take_descriptors(order, ours, ready, descriptors)
    if has_server:
        _fork_through([ours])
    try:
        _run(order.argv)
    except SystemExit as leaving:
        codes.append(leaving.code or 0)
        raise
    codes.append(0)


if __name__ == "__main__":
    main()
