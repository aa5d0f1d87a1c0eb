"""Runs an export's deterministic graders again, and compares their grades with the log's."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

from ledgerd.audit.archive import Archive
from ledgerd.audit.export import Contents
from ledgerd.audit.log_checks import Verification
from ledgerd.config import Config, Toolchain
from ledgerd.core.state import PlanState
from ledgerd.environments.selection import RunEnvironment
from ledgerd.errors import BadInput
from ledgerd.gateway.scrubbing import MASK_START
from ledgerd.grading.bench import LocalBench, Skipped, logged_scores
from ledgerd.log.blobs import WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.plans.amendments import stored_grader
from ledgerd.plans.freezing import Drift
from ledgerd.plans.graders import ResolvedGrader
from ledgerd.plans.stored import stored_study
from ledgerd.registry import Registry
from ledgerd.repositories.cache import open_stored
from ledgerd.study.trees import require_placeable
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd.workspaces.setup.building import Builder
from ledgerd.workspaces.setup.recipes import Recipes
from ledgerd.workspaces.start import StartingStates
from ledgerd_contracts import Evidence, Outcome, entries


@dataclass(frozen=True)
class Regrade:
    registry: Registry
    scratch: Path
    environment: RunEnvironment | None  # Given only if the auditor allows study-supplied code, and then with a sandbox.


class _Regrader:
    """As the daemon grades, but with none of the operator's settings."""

    def __init__(self, archive: Archive, plan: PlanState, regrade: Regrade) -> None:
        self._archive, self._plan, self._regrade = archive, plan, regrade
        self._grader = cache(self._stored)

    @cached_property
    def _starts(self) -> StartingStates:
        """Plain checkouts, since no set-up runs here."""
        draft, environment = stored_study(self._archive, self._plan.frozen), self._regrade.environment
        require_placeable(draft.trees(), draft.contents)
        repositories = open_stored(self._archive, self._plan.frozen, self._regrade.scratch)
        if environment is None or draft.settings.setup or draft.images():
            return StartingStates(draft, repositories, [])
        recipes = Recipes(None, Toolchain(), Config(), environment.name).for_cases(draft.cases, repositories)
        for recipe in filter(None, recipes):
            if (built := asyncio.run(Builder(environment, Config(), {}).build(recipe))).problem:
                raise Skipped(f"its repository cannot be checked out here: {built.problem}")
        return StartingStates(draft, repositories, recipes)

    def _stored(self, name: str) -> ResolvedGrader:
        design, registry = self._plan.graders[name], self._regrade.registry
        plugin = design.plugin in registry.graders.classes and registry.graders.find(design.plugin, (), design.version)
        if not plugin or plugin.version != design.version:
            raise Skipped(f"version {design.version} of the plugin `{design.plugin}` is not installed")
        if plugin.uses_model or not plugin.deterministic:
            raise Skipped("it is model-labelled, or otherwise not deterministic")
        if plugin.runs_study_code and self._starts.draft.settings.setup:
            raise Skipped("it needs the study's set-up, which uses the network")
        if plugin.runs_study_code and self._starts.draft.images():
            raise Skipped("it needs the study's container images, which come from the network")
        try:
            return stored_grader(self._archive, self._plan, self._starts.draft, name, Config(), registry)
        except BadInput as error:
            if error.key[-1:] != ("environment",):
                raise
            raise Skipped("it needs one of the operator's environments") from None

    def disagreement(self, graded: entries.Graded) -> str | None:
        if graded.outcome is Outcome.ERROR:
            raise Skipped("it is an error")
        grader, attempt = self._grader(graded.grader), self._plan.attempts[graded.attempt]
        case, environment = grader.cases[self._plan.case_of(attempt.unit)], self._regrade.environment
        evidence = msgspec.json.decode(_unmasked(self._archive.blob(attempt.evidence_blob or "")), type=Evidence)
        workspace = FinalWorkspace.stored(self._archive, attempt, self._starts.of(self._plan, attempt.unit), _unmasked)
        jobs = Jobs(environment, Toolchain(), case, grader.contents, grader.timeout_s) if environment else None
        grade = LocalBench(workspace, jobs).grade(grader.grader, case, evidence)
        if (grade.outcome, scores := logged_scores(grade)) == (graded.outcome, graded.scores):
            return None
        logged, cause = f"{graded.outcome} {graded.scores or ''}", grade.reason * (grade.outcome is Outcome.ERROR)
        return f"gives {logged} where `{graded.grader}` now gives {grade.outcome} {scores or ''} {cause[:300]}"


def _unmasked(data: bytes) -> bytes:
    if MASK_START in data:
        raise Skipped("the agent's work held a key, which only the daemon can put back")
    return data


def check_grades(archive: Archive, contents: Contents, plan: PlanState, regrade: Regrade, found: Verification) -> None:
    regrader, skipped = _Regrader(archive, plan, regrade), Counter[str]()
    redacted, grades = False, contents.all_grades(plan)
    for seq, graded in grades:
        try:
            disagreement = regrader.disagreement(graded)
        except (Skipped, WithheldBlob) as reason:
            skipped[f"`{graded.grader}` was not run again, since {reason}"] += 1
            redacted |= isinstance(reason, WithheldBlob)
            continue
        except Exception as error:
            disagreement = f"cannot be graded again: {error if isinstance(error, BadInput | Drift) else repr(error)}"
        if disagreement:
            raise Damage("grades", seq, " ".join(disagreement.split()))
    if redacted and skipped.total() == len(grades):
        raise archive.refusal("what its graders need was redacted, so there is nothing to regrade")
    found.passed += ["grades"] * (skipped.total() < len(grades))
    found.notes.append(f"{len(grades) - skipped.total():,} of {len(grades):,} grades were made again.")
    found.notes += [f"For {number:,} of them, {reason}." for reason, number in skipped.items()]
