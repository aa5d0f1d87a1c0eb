"""Runs one prepared attempt, and records its result."""

import asyncio
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ledgerd.core import attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.front import Front
from ledgerd.gateway.session import Exchange
from ledgerd.log.ledger import now_ms
from ledgerd.run.agents import changes, fixtures
from ledgerd.run.agents.workplace import Premises, Workplace
from ledgerd.run.delivery import DeliveryWatch
from ledgerd.run.lending import Lent, equipment_of, login_files
from ledgerd.run.services import Services
from ledgerd.run.supervision import Supervisor
from ledgerd.run.tracing import TraceWatch
from ledgerd.study.trial import Trial
from ledgerd_contracts import Case, Cause, Evidence, Failure, Mode, Truncation
from ledgerd_contracts.codes import Blame
from ledgerd_contracts.files import WorkspaceChanges

GIT_TIMEOUT_S = 60


class AttemptRun:
    def __init__(
        self, services: Services, premises: Premises, trial: Trial, plan: PlanState, attempt: AttemptState, case: Case
    ) -> None:
        self._services, self._premises, self._trial = services, premises, trial
        self._plan, self._attempt, self._case = plan, attempt, case
        index = attempt.unit % len(trial.arms)
        self._arm = trial.arms[index]
        self._session = services.gateway.open(plan, attempt, self._arm.terms)
        self._delivery = DeliveryWatch(trial.own_texts[index], trial.foreign_lines(index))
        self._trace = TraceWatch()
        self._session.observers += [self._delivery.see, self._trace.see, self._forbid_tools]
        self._stream = self._archive = b""

    async def run(self) -> None:
        # Commit first. A crash between these lines wastes one slot;
        # the opposite order could pay for the same attempt twice.
        await self._services.ledger.durable()
        started, started_ms = time.monotonic(), now_ms()
        if self._arm.host.mode is Mode.AGENT:
            evidence = await self._run_agent()
        else:
            evidence = await self._supervised(Lent(self._session, None, private=self._arm.private(self._case)), None)
        failure = self._final_failure(evidence)
        spans = self._trace.joined(evidence.spans, started_ms, now_ms(), succeeded=failure is None)
        evidence = replace(evidence, failure=failure, spans=spans, delivery=self._delivery.levels())
        self._record(evidence, round((time.monotonic() - started) * 1000))

    async def _run_agent(self) -> Evidence:
        front, arm = Front(self._session), self._arm
        try:
            async with Workplace(self._premises, equipment_of(arm), front.handle, front.token) as workplace:
                first_commit, before = await asyncio.to_thread(self._furnish, workplace)
                lent = Lent(self._session, workplace, login_files(arm), arm.private(self._case))
                evidence = await self._supervised(lent, workplace)
                return await self._with_traces_left(evidence, lent, workplace, first_commit, before)
        except OSError as error:
            failure = Failure(Cause.LAUNCH_FAILED, ascii(error))
            await self._session.close(failure)
            return Evidence(failure=failure)

    def _furnish(self, workplace: Workplace) -> tuple[str | None, changes.Snapshot]:
        if self._arm.setup.contained:
            return None, {}
        tree = self._case.workspace | self._arm.treatment.files
        fixtures.place_files(workplace.workspace, tree, self._trial.draft.contents)
        return fixtures.start_repository(workplace.workspace), changes.snapshot(workplace.workspace)

    async def _supervised(self, lent: Lent, workplace: Workplace | None) -> Evidence:
        supervisor = Supervisor(self._session, self._plan, self._arm, workplace)
        evidence = await supervisor.supervise(asyncio.create_task(self._run_host(lent)))
        await self._session.close(evidence.failure)
        return evidence

    async def _run_host(self, lent: Lent) -> Evidence:
        try:
            evidence = await self._arm.host(self._arm.setup).run(self._arm.prompt(self._case), lent)
            return msgspec.json.decode(msgspec.json.encode(evidence), type=Evidence)
        except (Exception, SystemExit) as error:
            return Evidence(failure=Failure(Cause.HOST_ERROR, ascii(error)))

    async def _with_traces_left(
        self, evidence: Evidence, lent: Lent, workplace: Workplace, first_commit: str | None, before: changes.Snapshot
    ) -> Evidence:
        outputs = list(lent.outputs)
        self._stream = b"".join(line.data + b"\n" for output in outputs for line in output.lines)
        difference = await asyncio.to_thread(
            changes.compare, workplace.workspace, before, self._services.gateway.scrubber.answer
        )
        self._archive = difference.archive
        git: changes.GitChanges = (
            [],
            [],
            [Truncation("git", "reading the repository took too long")] * bool(first_commit),
        )
        if first_commit:
            with suppress(TimeoutError):
                git = await asyncio.wait_for(changes.git_changes(workplace, first_commit), GIT_TIMEOUT_S)
        cuts = [*(cut for output in outputs for cut in output.truncations), *difference.truncations, *git[2]]
        return replace(
            evidence,
            exit_code=outputs[-1].exit_code if outputs else None,
            stderr=outputs[-1].stderr if outputs else "",
            workspace=WorkspaceChanges(tuple(difference.files), tuple(git[0]), tuple(git[1])),
            truncations=(*cuts, *evidence.truncations),
        )

    def _forbid_tools(self, exchange: Exchange) -> None:
        if failure := self._tool_use([call.name for call in exchange.answer.tool_calls]):
            self._session.fail(failure)

    def _tool_use(self, tools: list[str]) -> Failure | None:
        allowed = self._arm.terms.only_tools
        used = [] if allowed is None else [tool for tool in tools if tool not in allowed]
        return Failure(Cause.USED_TOOL, f"a contained agent called {used[0][:100]}") if used else None

    def _final_failure(self, evidence: Evidence) -> Failure | None:
        failure = self._session.failure or self._tool_use([span.tool_name for span in evidence.spans if span.tool_name])
        # An attempt that never got its treatment says nothing about the arm, whether it passed or failed.
        if failure is None or failure.cause.blame is Blame.AGENT:
            return self._delivery.failure() or failure
        return failure

    def _record(self, evidence: Evidence, duration_ms: int) -> None:
        ledger, scrub = self._services.ledger, self._services.gateway.scrubber.answer
        data = scrub(msgspec.json.encode(evidence))
        cause = evidence.failure.cause if evidence.failure else None
        result = replace(
            attempts.result_of(self._plan, self._attempt, cause, ledger.put(data)),
            duration_ms=duration_ms,
            stream_blob=ledger.put(scrub(self._stream)) if self._stream else None,
            workspace_blob=ledger.put(self._archive) if self._archive else None,
            delivery=self._delivery.summary(),
            truncated=bool(evidence.truncations),
        )
        ledger.record(attempts.finish, self._plan, self._attempt, result)
