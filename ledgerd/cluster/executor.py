"""One run on a cluster: what it offers to the workers, and what it logs of their set-ups and probes."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256

from ledgerd.cluster.leases import Lease
from ledgerd.cluster.materials import Materials, Worker
from ledgerd.cluster.messages import JobReport
from ledgerd.cluster.offers import Need, Offer
from ledgerd.cluster.placement import MOST_LOSSES, Cluster
from ledgerd.core import runs
from ledgerd.core.authority import cannot_start_attempts, withdrawn
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.errors import BadInput
from ledgerd.log.ledger import now_ms
from ledgerd.plans.graders import ResolvedGrader
from ledgerd.plans.trial import Trial
from ledgerd.run.executor import Executor
from ledgerd.run.feature_probe import obstacle_among, record_features, warnings_among
from ledgerd.run.preflight import PreparedRun
from ledgerd.run.probe import failed_probe, record_findings
from ledgerd.run.services import Obstacle, Services
from ledgerd.run.setups import record_setup
from ledgerd.text.terminal import inert
from ledgerd.workspaces.changes import archive_of
from ledgerd.workspaces.final import FinalWorkspace
from ledgerd.workspaces.setup.recipes import Recipes
from ledgerd.workspaces.start import StartingStates
from ledgerd_contracts import Job, JobResult
from ledgerd_contracts.codes import Mode, Reason

SET_UPS_AT_ONCE = 64
_WITHOUT_THE_CLUSTER = "To grade on the daemon's own machine instead: trialctl regrade {} --here"


@dataclass(frozen=True)
class ClusterExecutors:
    services: Services
    cluster: Cluster

    @property
    def is_set_up(self) -> bool:
        return self.services.config.cluster is not None and self.cluster.is_reachable_by_workers

    async def open(
        self, plan: PlanState, ready: PreparedRun, starts: StartingStates, tell: Callable[[str], None]
    ) -> Executor | Obstacle:
        if trouble := await self.cluster.connect():
            advice = f" {_WITHOUT_THE_CLUSTER.format(plan.digest[:12])}" * (ready.trial is None)
            return Reason.CLUSTER_UNAVAILABLE, trouble + advice
        draft = ready.draft
        recipes = Recipes.of_study(draft.settings, self.services.config, ready.environment.name)
        try:
            bases = await asyncio.to_thread(recipes.bases_for, draft.cases, starts.repositories)
        except OSError as error:
            return Reason.SETUP_FAILED, f"Cause: {str(error).rstrip('.')}."
        materials = Materials(self.services, plan, draft, bases, self.cluster.settings.lease_s)
        return ClusterExecutor(self.services, self.cluster, plan, ready, materials, tell)


class ClusterExecutor:
    def __init__(
        self,
        services: Services,
        cluster: Cluster,
        plan: PlanState,
        ready: PreparedRun,
        materials: Materials,
        tell: Callable[[str], None],
    ) -> None:
        self._services, self._cluster, self._plan, self._materials = services, cluster, plan, materials
        self._trial, self._runs_code, self._tell = ready.trial, ready.runs_code, tell
        self._workers: dict[tuple[str, str], Worker] = {}
        self._set_up_of = cache(self._set_up)
        self.stop_detail = ""
        self.warnings: list[str] = []

    async def prepare(self) -> Obstacle | None:
        """Every free worker is probed, and each set-up runs on some worker. Any other does its part when it comes."""
        self._tell("preparing the workers")
        try:
            return await self._probe_workers() or await self._run_set_ups()
        finally:
            self._tell("")

    async def run(self, attempt: AttemptState, placed: asyncio.Event) -> Obstacle | None:
        plan, case = self._plan, self._plan.case_of(attempt.unit)

        def stop() -> Reason | None:
            return lease.refusal or cannot_start_attempts(plan, now_ms())

        needs = [*self._probe(), *(self._set_up_of(case) if plan.design.mode is Mode.AGENT else ())]
        label = f"{plan.digest}/{attempt.number}"
        offer = Offer(label, self._materials, self._workers, stop, needs, is_attempt=True, taken=placed)
        lease = self._cluster.leases[plan.digest, attempt.number] = Lease(
            self._services, self._own_trial, plan, attempt, offer
        )
        try:
            async with self._cluster.placed(offer) as obstacle:
                return obstacle or await lease.see_through()
        finally:
            del self._cluster.leases[plan.digest, attempt.number]

    async def run_job(
        self, attempt: AttemptState, grader: ResolvedGrader, workspace: FinalWorkspace, job: Job
    ) -> JobResult | Reason:
        plan, case = self._plan, self._plan.case_of(attempt.unit)
        reports: list[JobReport] = []
        order = partial(self._materials.grading, attempt, grader, job)
        offer = self._offer(self._set_up_of(case))
        offer.command = Need(secrets.token_hex(16), case, order, lambda _, report: reports.append(report))
        offer.changes = partial(archive_of, workspace.changes)
        # A run that has been halted still grades what it has paid for.
        offer.stop = lambda: withdrawn(plan, now_ms())
        async with self._cluster.placed(offer, is_wanted=lambda: not (plan.run and plan.run.stop)) as obstacle:
            if obstacle and offer.losses >= MOST_LOSSES:
                raise OSError(f"{offer.losses} workers were lost while they ran its command")
            if obstacle:
                is_unreachable = obstacle[0] is Reason.CLUSTER_UNAVAILABLE
                advice = f" {_WITHOUT_THE_CLUSTER.format(plan.digest[:12])}" * is_unreachable
                self._halt((obstacle[0], obstacle[1].rstrip() + advice))
                return obstacle[0]
        if reports[0].graded is None:
            raise OSError(f"on its worker, {reports[0].error}")
        return reports[0].graded

    async def _probe_workers(self) -> Obstacle | None:
        async def probe(address: str | None) -> Obstacle | None:
            async with self._cluster.placed(self._offer(self._probe()), only_on=address) as obstacle:
                return obstacle

        obstacles = await asyncio.gather(*map(probe, await self._cluster.free_workers()))
        # A reservation uses up an attempt slot for good, so none is made until a worker has passed.
        obstacle = None if None in obstacles else await probe(None)
        return (reason, "") if (reason := self._stop()) else obstacle

    async def _run_set_ups(self) -> Obstacle | None:
        needs = {each.name: each for case in range(self._plan.design.cases) for each in self._set_up_of(case)}
        done = {name for worker in self._workers.values() for name in worker.done} & needs.keys()
        left = (each for each in needs.values() if each.name not in done)

        async def take_them() -> None:
            for need in left:
                self._tell(f"set-up {len(done) + 1} of {len(needs)}")
                async with self._cluster.placed(self._offer([need])) as obstacle:
                    if obstacle:
                        return self._halt(obstacle)
                done.add(need.name)
            return None

        await asyncio.gather(*(take_them() for _ in range(SET_UPS_AT_ONCE)))
        return (reason, "") if (reason := self._stop()) else None

    def _offer(self, needs: Sequence[Need]) -> Offer:
        return Offer(f"{self._plan.digest}/0", self._materials, self._workers, self._stop, needs)

    def _stop(self) -> Reason | None:
        return (self._plan.run and self._plan.run.stop) or withdrawn(self._plan, now_ms())

    @property
    def _own_trial(self) -> Trial:
        if self._trial is None:
            raise RuntimeError("a run that only regrades has no attempts")
        return self._trial

    def _probe(self) -> list[Need]:
        """Hooks and servers are tried in the first case's workspace."""
        job = partial(self._materials.probe, self._own_trial)
        return [*self._set_up_of(0), Need("probe", 0, job, self._on_probe)]

    def _set_up(self, case: int) -> list[Need]:
        """Even a case with no set-up needs an image, on a worker whose sandbox is an engine."""
        arms = self._trial.arms if self._trial and self._plan.design.mode is Mode.AGENT else []
        name, job = self._materials.base_name(case), partial(self._materials.set_up, case, arms)
        return [Need(name, case, job, partial(self._on_set_up, name))] * self._runs_code

    def _on_set_up(self, name: str, worker: Worker, report: JobReport) -> None:
        for each in report.set_ups:
            record_setup(self._services, self._plan, each)
            if each.facts and each.built.image_id:
                worker.image_ids.setdefault(name, {})[sha256(each.facts).hexdigest()] = each.built.image_id
        if problem := next((each.problem for each in report.set_ups if each.problem), report.error):
            self._fail(worker, (Reason.SETUP_FAILED, problem))

    def _on_probe(self, worker: Worker, report: JobReport) -> None:
        if (probed := report.probe) is None:
            raise BadInput("This is no report of a probe.")
        worker.sandbox = probed.sandbox
        if probed.hosts:
            record_findings(self._services, self._plan, probed.sandbox, probed.hosts)
        features = record_features(self._services, self._plan, probed.sandbox, probed.features)
        self.warnings[:] = dict.fromkeys([*self.warnings, *warnings_among([*probed.hosts, *features])])
        if obstacle := failed_probe(probed.hosts) or obstacle_among(features):
            self._fail(worker, obstacle)

    def _fail(self, worker: Worker, obstacle: Obstacle) -> None:
        worker.failure = self._services.gateway.scrubber.error_text(obstacle[1])
        late = "This was found after the run's first attempts, whose results are kept. " * bool(self._plan.attempts)
        self._halt((obstacle[0], f"{late}On the worker {inert(worker.name)}: {worker.failure}"))

    def _halt(self, obstacle: Obstacle) -> None:
        if self._plan.run and not self._plan.run.stop:
            self._services.ledger.record(runs.halt, self._plan, obstacle[0])
            self.stop_detail = obstacle[1]
