"""Other graders for evidence that is already stored. They are reported beside the frozen ones, never instead."""

from dataclasses import replace

import msgspec

from ledgerd.config import Config
from ledgerd.core.state import PlanState
from ledgerd.errors import BadInput
from ledgerd.log.blobs import BlobSource
from ledgerd.log.ledger import Ledger
from ledgerd.plans.differences import content_changes
from ledgerd.plans.freezing import Drift
from ledgerd.plans.graders import ResolvedGrader, resolve_grader, resolve_graders
from ledgerd.plans.prices import listed_price
from ledgerd.plans.stored import stored_contents, stored_draft
from ledgerd.plans.trial import require_whole
from ledgerd.registry import Registry
from ledgerd.study.draft import Draft, frozen_bytes
from ledgerd.study.texts import variables
from ledgerd.study.trees import require_placeable
from ledgerd_contracts.plans import Amendment, GraderDesign
from ledgerd_contracts.tasks import ContainerTask, Verifier


def propose(ledger: Ledger, plan: PlanState, draft: Draft, config: Config, registry: Registry) -> Amendment | None:
    """Stores the draft's graders and gives what to sign, or None if they are nothing new. Raises BadInput."""
    require_whole(draft)
    require_placeable(draft.trees(), draft.contents)
    frozen = stored_draft(ledger.reader, plan.frozen)
    if changes := content_changes(_as_the_agent_saw_it(frozen), _as_the_agent_saw_it(draft)):
        message = (
            f"more than grading has changed since plan {plan.digest[:12]}: {'; '.join(changes)}. That is a new trial."
        )
        raise BadInput(message, code="not_an_amendment")
    earlier = [
        (frozen, plan.design.graders),
        *((amended_draft(ledger.reader, each), each.graders) for each in plan.amendments),
    ]
    graders = []
    # An upgrade alone makes no amendment.
    versions = plan.design.graders if draft.digest == plan.design.content else ()
    for name, resolved in resolve_graders(draft, config, registry, versions).items():
        if judge := resolved.design.judge:
            _require_payable(plan, judge.provider, judge.model, config, name)
        new_name = f"{len(plan.amendments) + 1}:{name}"
        graders.append(
            msgspec.structs.replace(resolved.design, name=_unchanged(resolved.design, draft, earlier) or new_name)
        )
    if any(tuple(graders) == designs for _, designs in earlier):
        return None
    judged = {file.sha256 for case in draft.cases for file in (*case.judge.values(), *case.hidden.values())}
    return Amendment(
        graders=tuple(graders),
        draft_blob=ledger.put(frozen_bytes(Draft(draft.settings, draft.cases, []))),
        file_blobs=tuple(ledger.put(data) for digest, data in sorted(draft.contents.items()) if digest in judged),
    )


def _require_payable(plan: PlanState, provider: str, model: str, config: Config, name: str) -> None:
    if not plan.design.free:
        listed_price(config, provider, model, ("graders", name, "model"))
    elif plan.design.rehearsal is None:
        raise BadInput("a free plan cannot pay a judge. Submit the study as a new plan.", key=("graders", name))


def _as_the_agent_saw_it(draft: Draft) -> Draft:
    shown = {name for each in draft.treatments for name in variables(each.prompt_template)} | {"world"}
    cases = [
        msgspec.structs.replace(
            case,
            task=case.task and _without_grading(case.task),
            judge={},
            hidden={},
            hidden_deletions=(),
            columns={key: case.columns.get(key) for key in shown},
        )
        for case in draft.cases
    ]
    return Draft(msgspec.structs.replace(draft.settings, graders={}), cases, draft.treatments)


def _without_grading(task: ContainerTask) -> ContainerTask:
    """A verifier's own image stays, since only the frozen plan's images are prepared."""
    return msgspec.structs.replace(task, verifier=Verifier(image=task.verifier.image))


def _unchanged(design: GraderDesign, draft: Draft, earlier: list[tuple[Draft, tuple[GraderDesign, ...]]]) -> str | None:
    """The name under which this very grader has graded already, so that no judge is paid twice."""

    def inputs(source: Draft) -> object:
        table = source.settings.graders.get(design.name, {})
        return {key: value for key, value in table.items() if key != "required"}, source.cases

    for source, designs in earlier:
        for other in designs:
            if other.plain_name == design.name and other.version == design.version and inputs(source) == inputs(draft):
                return other.name
    return None


def amended_draft(reader: BlobSource, amendment: Amendment) -> Draft:
    draft = msgspec.json.decode(reader.blob(amendment.draft_blob), type=Draft)
    draft.contents.update(stored_contents(reader, amendment.file_blobs))
    return draft


def stored_grader(
    reader: BlobSource, plan: PlanState, frozen: Draft, name: str, config: Config, registry: Registry
) -> ResolvedGrader:
    """A frozen or amended grader. It needs no host, so a CLI may have moved on. Raises Drift or BadInput."""
    design, (number, _, plain_name) = plan.graders[name], name.rpartition(":")
    draft = amended_draft(reader, plan.amendments[int(number) - 1]) if number else frozen
    require_placeable([tree for case in draft.cases for tree in (case.judge, case.hidden)], draft.contents)
    resolved = resolve_grader(plain_name, draft.settings.graders[plain_name], draft, config, registry, design.version)
    if resolved.grader.version != design.version:
        raise Drift(f"the grader plugin `{design.plugin}` is now at version {resolved.grader.version}")
    return replace(resolved, design=design)
