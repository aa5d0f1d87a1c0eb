"""A C2SP witness: it cosigns a log's checkpoint only if that extends the last one it saw."""

import re
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.log.merkle import EMPTY_ROOT, check_consistency
from ledgerd.log.notes import BadNote, Checkpoint, VerifierKey, cosign, open_note, strict_base64
from ledgerd.text.terminal import tell

MAX_BODY_BYTES = 128 * 2**10
_REQUEST = re.compile(r"old (0|[1-9][0-9]{0,18})\n((?:\S{44}\n){0,63})\n(.+)", re.S)


class Witness:
    def __init__(self, name: str, key: Ed25519PrivateKey, logs: Sequence[VerifierKey], database: Path) -> None:
        self._name, self._key, self._logs = name, key, {each.name: each for each in logs}
        self._db = sqlite3.connect(database, isolation_level=None)
        self._db.execute("PRAGMA synchronous=EXTRA")
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS heads (origin TEXT PRIMARY KEY, size TEXT NOT NULL, root BLOB NOT NULL)"
        )

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_post("/add-checkpoint", self._handle)
        return app

    async def _handle(self, request: web.Request) -> web.Response:
        body = await request.read()
        try:
            match = _REQUEST.fullmatch(body.decode())
            if match is None:
                raise ValueError("it is not `old SIZE`, a proof, a blank line and a checkpoint")
            proof = [strict_base64(line) for line in match[2].split()]
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"The request is not valid: {error}.\n") from None
        try:
            return web.Response(text=self._add(int(match[1]), proof, match[3]))
        except (web.HTTPConflict, web.HTTPUnprocessableEntity, web.HTTPBadRequest) as refusal:
            # Only a checkpoint that a known log signed gets this far.
            tell(f"Not cosigned ({refusal.status} {(refusal.text or '').strip()}): {' '.join(match[3].split()[:3])}")
            raise

    def _add(self, old_size: int, proof: list[bytes], note: str) -> str:
        """With no await between comparing and storing, two forks cannot both be cosigned."""
        log = self._logs.get(note.partition("\n")[0])
        if log is None:
            raise web.HTTPNotFound(text="This witness does not know that log.\n")
        try:
            checkpoint = Checkpoint.open(note, log)
        except BadNote as error:
            raise web.HTTPForbidden(text=f"The checkpoint is not valid: {error}.\n") from None
        if old_size > checkpoint.size:
            raise web.HTTPBadRequest(text="The old size is above the checkpoint's.\n")
        head = self._db.execute("SELECT size, root FROM heads WHERE origin = ?", [log.name]).fetchone()
        size, root = head or ("0", EMPTY_ROOT)
        if old_size != int(size) or (checkpoint.size == old_size and checkpoint.root != root):
            conflict = web.HTTPConflict(text=f"{size}\n")
            conflict.headers["Content-Type"] = "text/x.tlog.size"
            raise conflict
        if not check_consistency(old_size, root, checkpoint.size, checkpoint.root, proof):
            raise web.HTTPUnprocessableEntity(text="The checkpoint does not extend the last one.\n")
        head = log.name, str(checkpoint.size), checkpoint.root
        self._db.execute("INSERT OR REPLACE INTO heads VALUES (?, ?, ?)", head)
        return cosign(open_note(note, log), self._name, self._key, int(time.time()))
