"""Picks out of a study just what a worker needs for one job or attempt."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import asdict, replace

from ledgerd.cluster.messages import Assignment, GradingJob, ProbeJob, SetUpJob, Source
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.errors import BadInput
from ledgerd.plans.arms import Arm
from ledgerd.plans.graders import ResolvedGrader
from ledgerd.plans.trial import Trial
from ledgerd.repositories.cache import piece_blobs, stored_repositories
from ledgerd.repositories.packs import Repository, pieces_of
from ledgerd.run.feature_probe import known_faults
from ledgerd.run.services import Services
from ledgerd.study.draft import Draft, Treatment
from ledgerd.study.settings import AnalysisSection
from ledgerd.study.texts import variables
from ledgerd_contracts import Case, Job
from ledgerd_contracts.cases import Checkout
from ledgerd_contracts.codes import Isolation, Mode
from ledgerd_contracts.files import Tree

FOR_AGENTS = ("workspace", "image", "limits")  # A case's fields that go to an attempt's worker as they are.


class Materials:
    def __init__(
        self, services: Services, plan: PlanState, draft: Draft, bases: list[Case | None], lease_s: float
    ) -> None:
        self._reader, self._plan, self._draft = services.ledger.reader, plan, draft
        self.bases, self.lease_s = bases, lease_s
        self.max_result_bytes = services.config.server.upload_mb * 2**20
        self._isolation = plan.run.isolation if plan.run else Isolation.SANDBOX
        self._needs_images = bool(draft.images())

    def assignment(self, case: int, arm: Arm, sandbox: str | None = None) -> Assignment:
        whole = self._draft.cases[case]
        needed = {*variables(arm.treatment.prompt_template), *arm.private(whole)}
        columns = {name: value for name, value in whole.columns.items() if name in needed}
        columns |= {"follow_ups": later} if (later := arm.follow_ups(whole)) else {}
        source = self._source(case, arm.treatment, columns, has_workspace=self._plan.design.mode is Mode.AGENT)
        settings = replace(source.draft.settings, arms=[(arm.design.name, arm.overrides)])
        return Assignment(
            **asdict(replace(source, draft=replace(source.draft, settings=settings))),
            arm=arm.design,
            provider_api=arm.terms.provider.api,
            lease_s=self.lease_s,
            rules=self._plan.design.rules,
            network=arm.network,
            sandbox=sandbox,
            max_result_bytes=self.max_result_bytes,
        )

    def set_up(self, case: int) -> SetUpJob:
        return SetUpJob(self._source(case, Treatment(), {}))

    def probe(self, trial: Trial) -> ProbeJob:
        faults = [known_faults(text.features) for text in trial.arm_texts]
        return ProbeJob([self.assignment(0, arm) for arm in trial.arms], faults, self._plan.design.runs_study_code)

    def grading(self, attempt: AttemptState, grader: ResolvedGrader, job: Job) -> GradingJob:
        index, treatments = self._plan.case_of(attempt.unit), self._draft.treatments
        source, case = self._source(index, treatments[attempt.unit % len(treatments)], {}), grader.cases[index]
        contents = _contents(Draft(source.draft.settings, [case], []).trees(), grader.contents)
        others = {digest: data for digest, data in contents.items() if digest not in source.draft.contents}
        return GradingJob(source, case, others, grader.settings.environment, grader.timeout_s, job)

    def piece(self, case: int, name: str) -> bytes:
        if (repository := self._repository(case)) is None or name not in pieces_of([repository]):
            raise BadInput("The case's repository has no such piece.")
        return self._reader.blob(piece_blobs(self._stored, self._plan.frozen)[name])

    def _source(self, index: int, treatment: Treatment, columns: dict[str, Any], has_workspace: bool = True) -> Source:
        case, base = self._draft.cases[index], self.bases[index] if has_workspace else None
        shown = {name: getattr(case, name) for name in FOR_AGENTS}
        own = Case("", columns, checkout=case.checkout and Checkout(case.checkout.commit), **shown)
        settings = replace(
            self._draft.settings, arms=[], graders={}, analysis=AnalysisSection(), review=None, question_order=[]
        )
        trees = Draft(settings, [own, *filter(None, [base])], [treatment]).trees()
        return Source(
            draft=Draft(settings, [own], [treatment], _contents(trees, self._draft.contents)),
            isolation=self._isolation,
            base=base,
            repository=self._repository(index),
            needs_images=self._needs_images,
        )

    @cached_property
    def _stored(self) -> list[Repository]:
        return stored_repositories(self._reader, self._plan.frozen)

    def _repository(self, case: int) -> Repository | None:
        checkout = self._draft.cases[case].checkout
        return next(each for each in self._stored if checkout.commit in each.commits) if checkout else None


def _contents(trees: Iterable[Tree], contents: Mapping[str, bytes]) -> dict[str, bytes]:
    digests = {file.sha256 for tree in trees for file in tree.values()}
    return {digest: contents[digest] for digest in digests if digest in contents}
