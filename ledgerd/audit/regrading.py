"""Runs an export's deterministic graders again, and compares their grades with the log's."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from ledgerd.audit.archive import Archive
from ledgerd.audit.export import Contents
from ledgerd.audit.log_checks import Verification
from ledgerd.config import Config, Toolchain
from ledgerd.core.state import PlanState
from ledgerd.environments.selection import RunEnvironment
from ledgerd.errors import BadInput
from ledgerd.grading.bench import LocalBench, Skipped
from ledgerd.log.blobs import WithheldBlob
from ledgerd.log.chain import Damage
from ledgerd.plans.amendments import amended_draft
from ledgerd.plans.freezing import stored_contents, stored_draft
from ledgerd.plans.plugin_settings import split_settings
from ledgerd.registry import Registry
from ledgerd.repositories.cache import Repositories, open_stored
from ledgerd.study.draft import Draft
from ledgerd.study.settings import GraderSection
from ledgerd.study.trees import require_placeable
from ledgerd.text.figures import signed_decimal_text
from ledgerd.workspaces.changes import entries_in
from ledgerd.workspaces.final import FinalWorkspace, Jobs
from ledgerd.workspaces.setup.building import Builder
from ledgerd.workspaces.setup.recipes import Recipe, Recipes
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import (
    Evidence,
    Grader,
    Outcome,
    entries,
)


@dataclass(frozen=True)
class Regrade:
    registry: Registry
    scratch: Path
    environment: RunEnvironment | None  # Given only if the auditor allows study-supplied code, and then with a sandbox.


class _Regrader:
    def __init__(self, archive: Archive, plan: PlanState, regrade: Regrade) -> None:
        self._archive, self._plan, self._regrade = archive, plan, regrade
        self._grader = cache(self._load_grader)

    @cached_property
    def _frozen(self) -> Draft:
        draft = stored_draft(self._archive, self._plan.frozen)
        draft.contents.update(stored_contents(self._archive, self._plan.frozen.file_blobs))
        require_placeable(draft.trees(), draft.contents)
        return draft

    @cached_property
    def _repositories(self) -> Repositories:
        return open_stored(self._archive, self._plan.frozen, self._regrade.scratch)

    @cached_property
    def _recipes(self) -> list[Recipe | None]:
        """Plain checkouts, since no set-up runs here."""
        environment, cases = self._regrade.environment, self._frozen.cases
        if environment is None or self._frozen.settings.setup:
            return [None] * len(cases)
        recipes = Recipes(None, Toolchain(), Config(), environment.name).for_cases(cases, self._repositories)
        for recipe in filter(None, recipes):
            if (built := asyncio.run(Builder(environment, Config(), {}).build(recipe))).problem:
                raise Skipped(f"its repository cannot be checked out here: {built.problem}")
        return recipes

    def _load_grader(self, name: str) -> tuple[Grader[Any], GraderSection, Draft]:
        design, (number, _, plain_name) = self._plan.graders[name], name.rpartition(":")
        draft = amended_draft(self._archive, self._plan.amendments[int(number) - 1]) if number else self._frozen
        require_placeable([tree for case in draft.cases for tree in (case.judge, case.hidden)], draft.contents)
        graders = self._regrade.registry.graders
        if (
            design.plugin not in graders.classes
            or graders.find(design.plugin, (), design.version).version != design.version
        ):
            raise Skipped(f"version {design.version} of the plugin `{design.plugin}` is not installed")
        settings, plugin, options = split_settings(
            draft.settings.graders[plain_name], GraderSection, graders, lambda _: (), version=design.version
        )
        if plugin.uses_model or not plugin.deterministic:
            raise Skipped("it is model-labelled, or otherwise not deterministic")
        if plugin.runs_study_code and (settings.environment or draft.settings.host.get("environment")):
            raise Skipped("it needs one of the operator's environments")
        if plugin.runs_study_code and draft.settings.setup:
            raise Skipped("it needs the study's set-up, which uses the network")
        return plugin(options), settings, draft

    def disagreement(self, graded: entries.Graded) -> str | None:
        if graded.outcome is Outcome.ERROR:
            raise Skipped("it is an error")
        grader, settings, draft = self._grader(graded.grader)
        attempt, frozen = self._plan.attempts[graded.attempt], self._frozen
        case = self._plan.case_of(attempt.unit)
        own, treatment = frozen.cases[case], frozen.treatments[attempt.unit % len(frozen.treatments)]
        git = self._repositories[own.checkout.commit] if own.checkout else None
        start = StartingState(own, treatment, frozen.contents, git, self._recipes[case])
        changes = entries_in(self._archive.blob(attempt.workspace_blob) if attempt.workspace_blob else b"")
        evidence = msgspec.json.decode(self._archive.blob(attempt.evidence_blob or ""), type=Evidence)
        environment, timeout_s = self._regrade.environment, settings.timeout_s or grader.default_timeout_s
        jobs = Jobs(environment, Toolchain(), draft.cases[case], draft.contents, timeout_s) if environment else None
        bench = LocalBench(FinalWorkspace(start, changes), jobs)
        grade = grader.examine(draft.cases[case], msgspec.structs.replace(evidence, delivery={}), bench)
        scores = {name: signed_decimal_text(value) for name, value in grade.scores.items()}
        if (grade.outcome, scores) == (graded.outcome, graded.scores):
            return None
        logged = f"{graded.outcome} {graded.scores or ''}"
        return f"gives {logged} where `{graded.grader}` now gives {grade.outcome} {scores or ''}"


def check_grades(archive: Archive, contents: Contents, plan: PlanState, regrade: Regrade, found: Verification) -> None:
    regrader, skipped = _Regrader(archive, plan, regrade), Counter[str]()
    redacted = False
    for seq, graded in contents.grades.values():
        try:
            disagreement = regrader.disagreement(graded)
        except (Skipped, WithheldBlob) as reason:
            skipped[f"`{graded.grader}` was not run again, since {reason}"] += 1
            redacted |= isinstance(reason, WithheldBlob)
            continue
        except Exception as error:
            disagreement = f"cannot be graded again: {error if isinstance(error, BadInput) else repr(error)}"
        if disagreement:
            raise Damage("grades", seq, " ".join(disagreement.split()))
    if redacted and skipped.total() == len(contents.grades):
        raise archive.refusal("what its graders need was redacted, so there is nothing to regrade")
    found.passed += ["grades"] * (skipped.total() < len(contents.grades))
    found.notes.append(
        f"{len(contents.grades) - skipped.total():,} of {len(contents.grades):,} grades were made again."
    )
    found.notes += [f"For {number:,} of them, {reason}." for reason, number in skipped.items()]
