"""What an approver reads before signing."""

import msgspec

from ledgerd.advice import refusal
from ledgerd.core.state import PlanState
from ledgerd.log.store import Reader
from ledgerd.server import previews
from ledgerd.server.parts import Parts
from ledgerd.server.statuses import submitter_of
from ledgerd.server.transcripts import arm_texts
from ledgerd.study.forecast import forecast, warnings_about
from ledgerd.study.freezing import Drift, thaw
from ledgerd.study.settings import Table
from ledgerd.study.template import as_text, render
from ledgerd.study.trial import Trial
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.views import Briefing, Forecast


async def briefing_of(parts: Parts, plan: PlanState) -> Briefing:
    services = parts.services

    def examined(reader: Reader) -> tuple[Trial, Forecast, list[str]]:
        trial = thaw(reader, plan.frozen, services.config, services.registry)
        return trial, forecast(trial, services.config), warnings_about(trial, services.config)

    try:
        trial, expected, warnings = await parts.reading(examined)
    except Drift as drift:
        raise refusal(Reason.DRIFT, plan.digest, f"Cause: {drift}.") from None
    draft = trial.draft
    tables = {"host": draft.settings.host} | {f"grader {name}": each for name, each in draft.settings.graders.items()}
    tables |= {"setup, with the network": msgspec.to_builtins(setup)} if (setup := draft.settings.setup) else {}
    commands = {as_text(each.columns["test_command"]) for each in draft.cases if "test_command" in each.columns}
    tables |= {"the cases": {"test_command": "\n".join(sorted(commands))}} if commands else {}
    folders = [[(name, getattr(each, name)) for each in draft.cases] for name in ("workspace", "judge", "hidden")]
    return Briefing(
        preview=previews.preview(services, trial, expected, warnings),
        submitter=submitter_of(services.ledger.state, plan),
        settings={name: _as_written(table) for name, table in tables.items()},
        arms=arm_texts(draft, draft.contents),
        study_files=sorted({f"{folder}/{path}" for trees in folders for folder, tree in trees for path in tree}),
        example_prompt=render(draft.treatments[0].prompt_template, draft.cases[0]),
    )


def _as_written(table: Table) -> str:
    return "\n".join(f"{key} = {as_text(value)}" for key, value in table.items())
