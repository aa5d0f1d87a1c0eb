"""Runs one attempt's host, and gathers what it leaves. The daemon and a cluster's workers both run this."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ledgerd.gateway.front import Front
from ledgerd.gateway.line import Line
from ledgerd.plugin_faults import described
from ledgerd.run.agents import changes
from ledgerd.run.agents.layout import Layout, Start
from ledgerd.run.agents.premises import Premises
from ledgerd.run.agents.workplace import Workplace
from ledgerd.run.lending import Lent, equipment_of, login_files
from ledgerd.run.supervision import Supervisor
from ledgerd.study.arms import Arm
from ledgerd_contracts import Cause, Evidence, Failure, Mode, Truncation
from ledgerd_contracts.files import WorkspaceChanges
from ledgerd_contracts.records import Count

GIT_TIMEOUT_S = 60


class Haul(msgspec.Struct, frozen=True):
    evidence: Evidence
    stream: bytes = b""
    archive: bytes = b""
    duration_ms: Count | None = None
    ended_by: Failure | None = None  # What cut it short, which goes before the host's own account.
    setup_failed: bool = False  # On its worker, where the next attempt's would fail too.


@dataclass
class Errand:
    line: Line
    premises: Premises
    arm: Arm
    start: Start
    scrub: Callable[[bytes], bytes]

    async def run(self) -> Haul:
        started = time.monotonic()
        if self.arm.host.mode is Mode.AGENT:
            haul = await self._run_agent()
        else:
            haul = Haul(await self._supervised(Lent(self.line, None, private=self.arm.private(self.start.case)), None))
        return replace(haul, duration_ms=round((time.monotonic() - started) * 1000), ended_by=self.line.failure)

    async def _run_agent(self) -> Haul:
        front, arm, start = Front(self.line), self.arm, self.start
        equipment = equipment_of(arm) if arm.setup.contained else start.equipped(equipment_of(arm))
        try:
            async with Workplace(self.premises, equipment, front.handle, front.token) as workplace:
                layout = Layout() if arm.setup.contained else await start.lay_out(workplace)
                before = await asyncio.to_thread(changes.Snapshot, workplace.instance, start, layout)
                lent = Lent(self.line, workplace, login_files(arm), arm.private(start.case))
                evidence = await self._supervised(lent, workplace)
                return await self._with_traces_left(evidence, lent, workplace, layout, before)
        except OSError as error:
            failure = Failure(Cause.LAUNCH_FAILED, ascii(error))
            await self.line.close(failure)
            return Haul(Evidence(failure=failure))

    async def _supervised(self, lent: Lent, workplace: Workplace | None) -> Evidence:
        evidence = await Supervisor(self.line, self.arm, workplace).supervise(asyncio.create_task(self._run_host(lent)))
        await self.line.close(evidence.failure)
        return evidence

    async def _run_host(self, lent: Lent) -> Evidence:
        try:
            evidence = await self.arm.host(self.arm.setup).run(self.arm.prompt(self.start.case), lent)
            if not isinstance(evidence, Evidence):
                raise TypeError(f"`run` gave {type(evidence).__name__} instead of Evidence")
            return msgspec.json.decode(msgspec.json.encode(evidence), type=Evidence)
        except (Exception, SystemExit) as error:
            return Evidence(failure=Failure(Cause.HOST_ERROR, described(error)))

    async def _with_traces_left(
        self, evidence: Evidence, lent: Lent, workplace: Workplace, layout: Layout, before: changes.Snapshot
    ) -> Haul:
        outputs = list(lent.outputs)
        difference = await asyncio.to_thread(before.compare, self.scrub)
        too_slow = [Truncation("git", "reading the repository took too long")] * bool(layout.refs)
        git: changes.GitChanges = ([], [], too_slow)
        if layout.refs:
            with suppress(TimeoutError):
                git = await asyncio.wait_for(changes.git_changes(workplace, layout.refs), GIT_TIMEOUT_S)
        cuts = [*(cut for output in outputs for cut in output.truncations), *difference.truncations, *git[2]]
        evidence = replace(
            evidence,
            exit_code=outputs[-1].exit_code if outputs else None,
            stderr=outputs[-1].stderr if outputs else "",
            workspace=WorkspaceChanges(tuple(difference.files), tuple(git[0]), tuple(git[1])),
            truncations=(*cuts, *evidence.truncations),
        )
        return Haul(
            evidence, b"".join(line.data + b"\n" for each in outputs for line in each.lines), difference.archive
        )
