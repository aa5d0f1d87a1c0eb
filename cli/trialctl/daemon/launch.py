"""Finds the local daemon, starts one if there is none, and notices when it was started with other settings."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from enum import Enum, auto

from ledgerd import __version__
from ledgerd.auth.remote import Remote
from ledgerd.errors import BadInput, CheckFailed, DiskFailed, NoDaemon, Problem, Refusal
from ledgerd.home import Home, lock_holder, private_folder
from ledgerd.text.terminal import tell
from ledgerd_contracts.views import Health
from trialctl.daemon.client import Client
from trialctl.daemon.pins import keep_pin

POLL_S = 0.02
SLOW_START_S = 5
START_TIMEOUT_S = 300


class Need(Enum):
    """How much a command depends on the daemon's settings."""

    READ = auto()
    PLAN = auto()
    RUN = auto()


_contacted: list[Client] = []


def connect(need: Need = Need.READ) -> Client:
    client = unchecked_connection(need)
    keep_pin(client)
    _contacted[:] = [client]
    return client


def pin_what_was_seen() -> None:
    """At a command's end, so that the pin covers all that it was told."""
    while _contacted:
        with suppress(NoDaemon, Refusal):
            keep_pin(_contacted.pop())


def unchecked_connection(need: Need) -> Client:
    if remote := Remote.joined():
        return Client(remote)
    home = Home.from_environment()
    client = Client(home)
    ours = {} if need is Need.READ else _surroundings(home)
    health = _reach(client, home)
    differences = [name for name, digest in ours.items() if health.surroundings.get(name) != digest]
    if need is Need.READ and health.version != __version__:
        differences = ["version"]
    if not health.on_demand:
        # Its operator chose its keys and PATH, which a client need not share.
        if stale := [name for name in differences if name in ("version", "ledgerd.toml", "set of plugins")]:
            tell(f"Warning: the daemon has another {' and '.join(stale)}. Restart it to apply the change.")
    elif differences and not _restarted(client, home, health):
        message = f"The daemon is running a study, and was started with another {', '.join(differences)}."
        if need is Need.RUN and not set(differences) <= {"PATH", "set of plugins", "proxy or package index"}:
            advice = "This command spent nothing. Try again when that study ends, or after: ledgerd stop"
            raise Refusal(f"{message} {advice}", code="daemon_differs")
        tell(f"Warning: {message}")
    return client


def _surroundings(home: Home) -> dict[str, str]:
    from ledgerd.config import load_config
    from ledgerd.fingerprint import surroundings

    return surroundings(load_config(home))


def _restarted(client: Client, home: Home, health: Health) -> bool:
    try:
        client.stop_if_idle()
    except Refusal:
        return False
    except NoDaemon:
        pass
    while lock_holder(home) == health.pid:
        time.sleep(POLL_S)
    _reach(client, home)
    return True


def _reach(client: Client, home: Home) -> Health:
    began, said_slow = time.monotonic(), False
    child: subprocess.Popen[bytes] | None = None
    log_start = 0
    while time.monotonic() - began < START_TIMEOUT_S:
        with suppress(NoDaemon):
            health = client.health()
            # One that is finishing its attempts can still be read. An idle one is about to vanish.
            if health.busy or not health.stopping:
                return health
        # Of two daemons started at once, the one that loses the lock exits with a refusal.
        if child and child.poll() not in (None, 0, Refusal.exit_code):
            raise _start_failure(home, child.returncode, log_start)
        if (child is None or child.poll() is not None) and lock_holder(home) is None:
            child, log_start = _spawn(home)
        if not said_slow and time.monotonic() - began > SLOW_START_S:
            tell("Waiting for the daemon, which checks its log when it starts.")
            said_slow = True
        time.sleep(POLL_S)
    raise NoDaemon(f"The daemon did not answer within {START_TIMEOUT_S} s. Nothing was spent. See {home.log}")


def _spawn(home: Home) -> tuple[subprocess.Popen[bytes], int]:
    """Also gives the place in the log at which this daemon's lines begin."""
    environment = {name: value for name, value in os.environ.items() if name != "TRIALCTL_PASSPHRASE"}
    try:
        with (private_folder(home.path) / home.log.name).open("ab") as log:
            start = log.tell()
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "ledgerd", "serve", "--on-demand"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=home.path,
                env=environment | {"LEDGERD_HOME": str(home.path)},
                start_new_session=True,
            ), start
    except OSError as error:
        raise NoDaemon(f"The daemon cannot be started: {error}. Nothing was spent.") from None


def _start_failure(home: Home, exit_code: int, log_start: int) -> Problem:
    if exit_code == DiskFailed.exit_code:
        return NoDaemon(DiskFailed(home.path).message, code=DiskFailed.default_code)
    with home.log.open("rb") as log:
        log.seek(log_start)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if last_line.startswith("Error: "):
        kind = BadInput if exit_code == BadInput.exit_code else CheckFailed
        return kind(last_line.removeprefix("Error: "))
    return NoDaemon(f"The daemon did not start: {last_line} Nothing was spent. See {home.log}")
