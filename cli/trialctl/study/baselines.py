"""Turns a tool-world study into a rehearsal whose arms are the baselines."""

from msgspec.structs import replace

from ledgerd.errors import BadInput
from ledgerd.scripted.script import Rule, Script, Step
from ledgerd.study.draft import Draft, Submission, Treatment
from ledgerd.study.settings import AnalysisSection
from ledgerd_contracts import SetupError
from ledgerd_plugins.tool_worlds import BASELINES, baseline_runs


def as_baselines(submission: Submission) -> Submission:
    """Each baseline runs under the control's limits. The study's own rules stay, for its judges."""
    draft = submission.draft
    try:
        moves = baseline_runs(draft.cases)
    except SetupError as error:
        raise BadInput(f"--players needs a tool world, and one of the cases is none: {error}", key=("cases",)) from None
    # Cases often share a prompt and differ only in their worlds, so each is asked by its number.
    cases = [replace(case, columns=case.columns | {"played": f"<{index}>"}) for index, case in enumerate(draft.cases)]
    rules = [
        Rule(
            f"<{baseline}>",
            f"<{index}>",
            text=play.report,
            steps=[Step(tool=each.tool, input=each.args) for each in play.calls],
        )
        for index, by_baseline in enumerate(moves)
        for baseline, play in by_baseline.items()
    ]
    settings = replace(
        draft.settings,
        name=f"{draft.settings.name[:56]}-players",
        repetitions=1,
        arms=[(baseline, draft.settings.arms[0][1]) for baseline in BASELINES],
        analysis=AnalysisSection(),
        review=None,
        question_order=[],
    )
    treatments = [Treatment(f"<{baseline}>", "{{played}}") for baseline in BASELINES]
    script = Script([*rules, *(submission.script.reply if submission.script else ())])
    return Submission(Draft(settings, cases, treatments, draft.contents), script, submission.git)
