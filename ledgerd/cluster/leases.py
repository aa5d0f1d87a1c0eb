"""One attempt on offer to the cluster, and then on loan to the first worker that claims it."""

import asyncio
import hmac
import secrets
import time
from functools import cached_property
from hashlib import sha256

from msgspec.structs import replace

from ledgerd.cluster.messages import Assignment, Claim, Pulse
from ledgerd.core import attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.errors import BadInput, Refusal
from ledgerd.log.ledger import now_ms
from ledgerd.repositories.cache import piece_blobs, stored_repositories
from ledgerd.repositories.packs import Repository, pieces_of
from ledgerd.run.agents.layout import Start
from ledgerd.run.attempt import AttemptRun
from ledgerd.run.errand import Haul
from ledgerd.run.readiness import Obstacle
from ledgerd.run.services import Services
from ledgerd.study.draft import Draft
from ledgerd.study.settings import AnalysisSection
from ledgerd.study.template import variables
from ledgerd.study.trial import Trial
from ledgerd_contracts import Case, Cause, Evidence, Failure
from ledgerd_contracts.cases import Checkout
from ledgerd_contracts.codes import Isolation, Mode, Reason

TAKEN = "taken"


def claim_of(worker: str, nonce: str) -> tuple[str, str]:
    return worker, sha256(nonce.encode()).hexdigest()


def not_yours() -> Refusal:
    return Refusal("This attempt is another worker's, or is not on offer.", code=TAKEN)


class Lease:
    def __init__(
        self,
        services: Services,
        trial: Trial,
        plan: PlanState,
        attempt: AttemptState,
        start: Start,
        placed: asyncio.Event,
        lease_s: float,
    ) -> None:
        self._ledger, self._trial, self._lease_s = services.ledger, trial, lease_s
        # Only an agent has a workspace, and only its worker is sure to have a sandbox.
        self._base = start.recipe.base if start.recipe and plan.design.mode is Mode.AGENT else None
        self.plan, self.attempt, self.placed = plan, attempt, placed
        self.run = AttemptRun(services, trial, plan, attempt)
        self.ticket = secrets.token_hex(16)
        self.refusal: Reason | None = None
        self._heard_s = 0.0
        self._haul: asyncio.Future[Haul] = asyncio.get_running_loop().create_future()
        self.recorded = asyncio.Event()

    @property
    def is_live(self) -> bool:
        return not self._haul.done()

    def claim(self, worker: str, nonce: str, claim: Claim) -> Assignment:
        """The first nonce gets PREPARED. The same one may ask again, if its answer was lost."""
        own = claim_of(worker, nonce)
        if (
            not hmac.compare_digest(claim.ticket, self.ticket)
            or self.attempt.claim not in (None, own)
            or not self.is_live
        ):
            raise not_yours()
        if self.attempt.claim is None:
            if isinstance(decision := self._ledger.decide(attempts.prepare, self.plan, self.attempt, *own), Reason):
                self.refusal = decision
                raise not_yours()
            self.run.started_ms = now_ms()
            self.placed.set()
        self._heard_s = time.monotonic()
        return self._assignment()

    def pulse(self) -> Pulse:
        self._heard_s, session = time.monotonic(), self.run.session
        return Pulse(session.failure, session.withdrawal()) if self.is_live else Pulse(expired=True)

    def deliver(self, haul: Haul) -> None:
        if self.is_live:
            self._haul.set_result(haul)

    async def see_through(self) -> Obstacle | None:
        """Until its result is recorded: the worker's, or else that it is unknown."""
        while self.is_live and (left_s := self._heard_s + self._lease_s - time.monotonic()) > 0:
            await asyncio.wait([self._haul], timeout=left_s)
        silence = Failure(Cause.WORKER_LOST, f"its worker was silent for {self._lease_s:g} s")
        self.deliver(Haul(Evidence(), ended_by=silence))
        await self.run.record(haul := self._haul.result())
        self.recorded.set()
        failure = haul.evidence.failure
        return (Reason.CLUSTER_UNAVAILABLE, f"Cause: {failure.detail}") if haul.setup_failed and failure else None

    def piece(self, name: str) -> bytes:
        if self._repository is None or name not in pieces_of([self._repository]):
            raise BadInput("The attempt's repository has no such piece.")
        return self._ledger.reader.blob(piece_blobs(self._stored, self.plan.frozen)[name])

    @cached_property
    def _stored(self) -> list[Repository]:
        return stored_repositories(self._ledger.reader, self.plan.frozen)

    @property
    def _repository(self) -> Repository | None:
        checkout = self.run.case.checkout
        return next(each for each in self._stored if checkout.commit in each.commits) if checkout else None

    def _assignment(self) -> Assignment:
        arm, case, draft = self.run.arm, self.run.case, self._trial.draft
        needed = {*variables(arm.treatment.prompt_template), *arm.private(case)}
        columns = {name: value for name, value in case.columns.items() if name in needed}
        own_case = Case("", columns, case.workspace, checkout=case.checkout and Checkout(case.checkout.commit))
        settings = replace(
            draft.settings,
            arms=[(arm.design.name, arm.overrides)],
            graders={},
            analysis=AnalysisSection(),
            review=None,
            question_order=[],
        )
        trees = (case.workspace, arm.treatment.files, self._base.workspace if self._base else {})
        files = {file.sha256 for tree in trees for file in tree.values()}
        contents = {digest: draft.contents[digest] for digest in files & draft.contents.keys()}
        isolation = self.plan.run.isolation if self.plan.run else Isolation.SANDBOX
        own = Draft(settings, [own_case], [arm.treatment], contents)
        return Assignment(
            own, arm.design, arm.terms.provider.api, isolation, self._lease_s, self._base, self._repository
        )
