"""All that a run's results depend on, but their cases. A result is reused only under the same conditions."""

from collections.abc import Iterable
from contextlib import suppress

from ledgerd.config import ENGINES, Provider
from ledgerd.plans.arms import Arm
from ledgerd.plans.graders import ResolvedGrader
from ledgerd.plans.reuse import may_end_attempts
from ledgerd.plans.sameness import arm_key, grader_key
from ledgerd.plans.trial import Trial
from ledgerd.run.services import Services
from ledgerd.study.draft import frozen_bytes
from ledgerd.workspaces.setup.toolchains import installed_tools
from ledgerd_contracts import Mode
from ledgerd_contracts.entries import Conditions

CLUSTER = "cluster"  # In place of a sandbox's name.


def conditions_for(services: Services, trial: Trial, sandbox: str, cluster: bool) -> Conditions:
    def digests(each: Iterable[object]) -> tuple[str, ...]:
        return tuple(services.ledger.blob(b"conditions " + frozen_bytes(facts)).digest for facts in each)

    settings, sandbox = trial.draft.settings, CLUSTER if cluster else sandbox
    tools = _tools() if settings.setup and sandbox not in (*ENGINES, CLUSTER) else {}
    usual_image = services.config.containers.image if sandbox in ENGINES else None
    place = [sandbox, usual_image, settings.setup, settings.image, tools]
    return Conditions(
        arms=digests(_of_arm(trial, index, arm, place) for index, arm in enumerate(trial.arms)),
        graders=digests(_of_grader(trial, name, each, place) for name, each in trial.graders.items()),
    )


def _of_arm(trial: Trial, index: int, arm: Arm, place: object) -> list[object]:
    facts: list[object] = [arm_key(trial.draft, index), arm.setup.reasoning_effort, arm.setup.extra_models]
    facts += [_address(arm.terms.provider)] * (arm.host.mode is not Mode.STUB)
    facts += [place, arm.toolchain] * (arm.host.mode is Mode.AGENT)
    return facts + [trial.draft.settings.graders, trial.design.review] * may_end_attempts(trial)


def _of_grader(trial: Trial, name: str, grader: ResolvedGrader, place: object) -> list[object]:
    design = grader.design
    facts: list[object] = [grader_key(trial.draft, name), design.plugin, design.version]
    facts += [design.judge.model, _address(grader.terms.provider)] if design.judge and grader.terms else []
    return facts + [place, grader.toolchain] * design.runs_study_code


def _address(provider: Provider) -> list[object]:
    """A provider's name is the operator's own, and can come to mean another server."""
    return [provider.api, provider.base_url, provider.region]


def _tools() -> dict[str, str]:
    """Those from which a set-up builds, as its cache tells them apart."""
    found = {}
    for tool in installed_tools().values():
        with suppress(OSError):
            found[str(tool.resolve())] = str(tool.stat().st_mtime_ns)
    return found
