"""`ledgerd backup`, `restore`, `rebuild`, `redact` and `witness`."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ledgerd.addresses import host_and_port
from ledgerd.errors import BadInput
from ledgerd.home import Home, folder_from_environment
from ledgerd.lock import hold_lock, lock_holder
from ledgerd.terminal import tell


def backup(file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Copy the ledger to one file, and verify the copy. The daemon may be running."""
    from ledgerd.server import custody

    found = custody.back_up(Home.from_environment(), file)
    print(f"Backed up {found.entries:,} entries to {file}. It holds prompts and answers, and no key.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    replace: Annotated[bool, typer.Option("--replace", help="Move the ledger that is there aside.")] = False,
) -> None:
    """Go on from a backup, under a new identity."""
    import asyncio

    from ledgerd.server import custody

    key, aside = asyncio.run(custody.restore(_taken_over(), file, replace))
    print(key, flush=True)
    tell(
        "Restored under that new key. Authorizations are void, and unfinished units are RESULT_UNKNOWN, since they may "
        "have run after the backup. Each client must accept it with: trialctl pin --anew"
        + f"\nThe ledger that was there is in {aside}"
        * bool(aside)
    )


def rebuild() -> None:
    """Verify the log, and remake the tables that derive from it."""
    from ledgerd.server import custody

    print(f"Rebuilt the projections of {custody.rebuild(_taken_over()).entries:,} entries.")


def redact(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is signed and kept, so leave the secret out.")],
    digests: Annotated[list[str] | None, typer.Argument(metavar="[DIGEST]...")] = None,
    containing: Annotated[bool, typer.Option("--containing", help="Every blob that holds the text on stdin.")] = False,
) -> None:
    """Delete blobs that hold a secret, and record who did so and why."""
    import asyncio

    from ledgerd.server import custody

    secret = sys.stdin.buffer.read().strip() if containing else None
    if not reason.strip() or not (digests or secret):
        raise BadInput("Give a --reason, and either a blob's digest or --containing with the secret on stdin.")
    if secret is not None and (len(secret) < 8 or secret in os.fsencode(reason)):
        raise BadInput("The secret must have at least 8 bytes, and must not be in the reason. Nothing was changed.")
    print("\n".join(asyncio.run(custody.redact(_taken_over(), digests or [], secret, reason))))
    tell("Deleted from the ledger. Earlier backups, exports and reports still hold them.")
    for kept in Home.from_environment().path.glob("replaced-*"):
        tell(f"So may the ledger that a restore moved to {kept}. Delete it if you have no more need of it.")


def witness(
    logs: Annotated[list[str], typer.Option("--log", metavar="VKEY", help="A ledger to witness. Repeatable.")],
    name: Annotated[str, typer.Option(help="Part of its key, such as example.com/witness.")] = "witness",
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Port 0 picks a free one.")] = "127.0.0.1:0",
) -> None:
    """Cosign ledgers' checkpoints, and refuse their forks. Prints its key and address.

    Its key and memory are in LEDGERD_WITNESS_HOME.
    """
    import asyncio

    from aiohttp import web

    from ledgerd.audit.witness import Witness
    from ledgerd.keys import create_key, load_key
    from ledgerd.log.cosignatures import witness_key
    from ledgerd.log.notes import COSIGNATURE, BadNote, VerifierKey

    home = Home(folder_from_environment("LEDGERD_WITNESS_HOME", "ledgerd-witness"))
    hold_lock(home)
    if not (key_file := home.path / "witness.key").exists():
        create_key(key_file)
    key, (host, port) = load_key(key_file), host_and_port(listen)

    async def serve_for_ever() -> None:
        public = VerifierKey.parse(str(witness_key(name, key)), COSIGNATURE)
        served = Witness(name, key, [VerifierKey.parse(each) for each in logs], home.path / "witness.db")
        runner = web.AppRunner(served.application(), access_log=None)
        await runner.setup()
        await web.TCPSite(runner, host, port).start()
        print(f"[witnesses.{json.dumps(public.name, ensure_ascii=False)}]")
        print(f'key = "{public}"\nurl = "http://{listen.rpartition(":")[0]}:{runner.addresses[0][1]}"', flush=True)
        await asyncio.Event().wait()

    try:
        asyncio.run(serve_for_ever())
    except BadNote as error:
        raise BadInput(f"--log or --name is not usable: {error}.") from None
    except (OSError, ValueError, OverflowError) as error:
        raise BadInput(f"Cannot listen on {listen}: {error}") from None


def _taken_over() -> Home:
    """An idle daemon that a client started gives way. Any other must be stopped by its operator."""
    import httpx2

    home = Home.from_environment()
    if pid := lock_holder(home):
        transport = httpx2.HTTPTransport(uds=home.socket_address)
        with (
            suppress(httpx2.TransportError),
            httpx2.Client(transport=transport, base_url="http://ledgerd/v1", trust_env=False) as http,
        ):
            if http.get("/health").json()["on_demand"] and http.post("/stop?if_idle=1").is_success:
                while lock_holder(home) == pid:
                    time.sleep(0.02)
    hold_lock(home)
    os.umask(0o077)
    return home
