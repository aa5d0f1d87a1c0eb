"""The `ledgerd` command."""

import gc
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ledgerd import operator_commands as operator
from ledgerd.errors import BadInput, NoDaemon, Problem
from ledgerd.home import Home
from ledgerd.lock import hold_lock, lock_holder
from ledgerd.terminal import tell

app = typer.Typer(
    help="The daemon that runs trials and keeps their ledger. trialctl starts one when it needs one.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def serve(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Also serve a team, over TLS.")] = None,
    on_demand: Annotated[bool, typer.Option("--on-demand", hidden=True)] = False,
    lock: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run in the foreground, on the socket in LEDGERD_HOME."""
    home = Home.from_environment()
    lock = hold_lock(home) if lock is None else lock
    os.set_inheritable(lock, False)
    from ledgerd.server import daemon

    daemon.serve(home, on_demand, listen, lock)


@app.command()
def stop() -> None:
    """Let the attempts in flight finish, then stop the daemon."""
    home = Home.from_environment()
    while (pid := lock_holder(home)) == 0:
        time.sleep(0.02)
    if pid is None:
        tell("No daemon is running.")
        return
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    tell("Stopping once the attempts in flight have finished.")
    while lock_holder(home) == pid:
        time.sleep(0.02)


@app.command()
def restart() -> None:
    """Let the attempts in flight finish, start again with the present code and ledgerd.toml, and resume the runs."""
    from ledgerd.server.tls import check_settings

    home = Home.from_environment()
    check_settings(home)
    if not (pid := lock_holder(home)) or not home.socket.exists():
        raise NoDaemon("No daemon is serving. Start one with: ledgerd serve")
    before = _socket_version(home)
    os.kill(pid, signal.SIGHUP)
    tell("Restarting once the attempts in flight have finished.")
    while _socket_version(home) in (before, None):
        if lock_holder(home) != pid:
            raise NoDaemon("The daemon stopped, and did not start again. Its log says why.")
        time.sleep(0.02)


def _socket_version(home: Home) -> int | None:
    with suppress(FileNotFoundError):
        return home.socket.stat().st_ctime_ns
    return None


@app.command()
def scripted(
    script: Annotated[Path | None, typer.Argument(help="Rules in the form of rehearsal.toml.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
) -> None:
    """Run the scripted provider on loopback, and print its address."""
    import asyncio

    from ledgerd.scripted.provider import ScriptedProvider
    from ledgerd.study.reading import read_script
    from ledgerd.toml import TomlFile, decode_text

    async def serve_for_ever(provider: ScriptedProvider) -> None:
        print(await provider.start(port), flush=True)
        await asyncio.Event().wait()

    try:
        text = decode_text(script.read_bytes(), str(script)) if script else ""
        asyncio.run(serve_for_ever(ScriptedProvider(read_script(TomlFile(str(script), text)))))
    except OSError as error:
        raise BadInput(f"Cannot start the scripted provider: {error}") from None


for command in (operator.backup, operator.restore, operator.rebuild, operator.redact, operator.witness):
    app.command()(command)


def main() -> None:
    gc.set_threshold(20_000)  # Imports and long logs make many objects, and hardly any garbage.
    try:
        app()
    except Problem as problem:
        tell(f"Error: {problem}")
        sys.exit(problem.exit_code)
