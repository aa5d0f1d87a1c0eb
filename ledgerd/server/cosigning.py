"""Collects witnesses' cosignatures in the background. No run ever waits for one."""

import asyncio
import logging
from contextlib import suppress

import aiohttp

from ledgerd.config import WitnessAddress
from ledgerd.core.envelope import to_base64
from ledgerd.errors import BadInput
from ledgerd.files import replacing
from ledgerd.home import Home
from ledgerd.log.ledger import Ledger
from ledgerd.log.merkle import prove_consistency
from ledgerd.log.notes import COSIGNATURE, BadNote, VerifierKey, claimed_size, cosigned_at_s

INTERVAL_S = 5
TIMEOUT_S = 5
MAX_ANSWER_BYTES = 64 * 2**10


class Cosigner:
    def __init__(self, home: Home, ledger: Ledger, witnesses: dict[str, WitnessAddress]) -> None:
        self._home, self._ledger, self._witnesses = home, ledger, witnesses
        self._note = home.last_cosigned()
        self._known_sizes = dict.fromkeys(witnesses, 0)
        self._one_round = asyncio.Lock()
        self.problems: dict[str, str] = {}

    async def keep_up(self) -> None:
        while self._witnesses:
            await self.cosigned_head()
            await asyncio.sleep(INTERVAL_S)

    async def cosigned_head(self) -> str:
        """The checkpoint on disk, with the cosignature of every witness that answers in time."""
        async with self._one_round:
            await self._ledger.durable()
            head = self._ledger.reader.checkpoint() or ""
            note = self._note if self._note.startswith(head) else head
            lacking = [name for name, each in self._witnesses.items() if not _is_cosigned(note, each)]
            if added := "".join(await asyncio.gather(*(self._cosignature(name, head) for name in lacking))):
                note = self._note = note + added
                with suppress(BadInput), replacing(self._home.cosigned) as draft:  # It can be asked for again.
                    draft.write_bytes(note.encode())
            return note

    async def _cosignature(self, name: str, head: str) -> str:
        try:
            async with asyncio.timeout(TIMEOUT_S), aiohttp.ClientSession() as http:
                status, answer = await self._post(http, name, head)
                if status == 409 and int(answer) != self._known_sizes[name]:
                    self._known_sizes[name] = int(answer)
                    status, answer = await self._post(http, name, head)
            lines = [
                line for line in answer.splitlines(keepends=True) if _is_cosigned(head + line, self._witnesses[name])
            ]
            if status != 200 or not lines:
                fork = ", so it has seen another history" * (status in (409, 422))
                raise ValueError(f"it answered {status} with no valid cosignature{fork}")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            problem = str(error) or "it did not answer in time"
            if self.problems.get(name) != problem:
                logging.warning("The witness %s did not cosign: %s", name, problem)
            self.problems[name] = problem
            return ""
        self.problems.pop(name, None)
        self._known_sizes[name] = claimed_size(head)
        return lines[0]

    async def _post(self, http: aiohttp.ClientSession, name: str, head: str) -> tuple[int, str]:
        old_size = self._known_sizes[name]
        if not 0 <= old_size <= claimed_size(head):
            self._known_sizes[name] = 0
            raise ValueError(f"it has seen {old_size} entries, which is more than this ledger has")
        proof = prove_consistency(self._ledger.subtree_root, old_size, claimed_size(head))
        body = "\n".join([f"old {old_size}", *map(to_base64, proof), "", head])
        url = f"{self._witnesses[name].url.rstrip('/')}/add-checkpoint"
        async with http.post(url, data=body.encode(), allow_redirects=False) as response:
            answer = b""
            while len(answer) < MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                answer += chunk
            return response.status, answer.decode()


def _is_cosigned(note: str, witness: WitnessAddress) -> bool:
    try:
        cosigned_at_s(note, VerifierKey.parse(witness.key, COSIGNATURE))
    except BadNote:
        return False
    return True
