"""Checks `[analysis]`, and gives its frozen form."""

from collections.abc import Sequence

from ledgerd.analysis.sequential import boundary_for
from ledgerd.core.versions import ANALYSES
from ledgerd.errors import BadInput
from ledgerd.plans.graders import ResolvedGraders
from ledgerd.study.draft import Draft
from ledgerd.study.settings import AnalysisSection
from ledgerd.text.figures import decimal_text, signed_decimal_text
from ledgerd.text.toml import nearest
from ledgerd_contracts.codes import Gate, Scope, Stopping
from ledgerd_contracts.plans import Analysis, MedianRule, ScoreOutcome

FEWEST_BLOCKS_FOR_LOOKS = 20
_NEED_EVERY_UNIT = (Gate.ALL_PASS, Gate.MEDIAN_SHIFT, Gate.NO_CASE_REGRESSES)


def frozen_analysis(draft: Draft, graders: ResolvedGraders, kept: Analysis | None) -> Analysis:
    """What a plan has `kept` stays, so that neither an upgrade nor a machine's rounding makes it a new plan."""
    section, gates = draft.settings.analysis, _gates(draft.settings.analysis)
    _require_stoppable(draft, gates)
    five_looks, rule = section.stopping is Stopping.FIVE_LOOKS, section.median_shift
    alpha_each = section.alpha / (len(draft.treatments) - 1)
    return Analysis(
        version=kept.version if kept else ANALYSES.newest,
        scope=section.scope,
        alpha=decimal_text(section.alpha),
        margin=None if section.margin is None else decimal_text(section.margin),
        stopping=section.stopping,
        boundary=kept.boundary if kept else decimal_text(boundary_for(alpha_each)) if five_looks else None,
        effect=None if section.effect is None else decimal_text(section.effect),
        score=_score(section, graders),
        gates=gates,
        median_rule=MedianRule(decimal_text(rule.points), decimal_text(rule.iqr), rule.repetitions)
        if Gate.MEDIAN_SHIFT in gates
        else None,
    )


def _bad(key: str, message: str) -> BadInput:
    return BadInput(message, key=("analysis", key))


def _gates(section: AnalysisSection) -> tuple[Gate, ...]:
    names = [section.gate] if isinstance(section.gate, str) else section.gate
    for name in names:
        if name not in list(Gate):
            raise _bad("gate", f"there is no gate `{name}`. {nearest(name, Gate)}")
    gates = tuple(dict.fromkeys(map(Gate, names)))
    if Gate.NO_WORSE in gates and section.margin is None:
        raise _bad("gate", "the gate `no-worse` needs a `margin`, such as 0.1 for ten points.")
    if gates and set(gates) <= {Gate.SMALLER, Gate.CHEAPER}:
        raise _bad("gate", "`smaller` and `cheaper` say nothing of quality. Combine them with `no-worse` or `better`.")
    return gates


def _require_stoppable(draft: Draft, gates: Sequence[Gate]) -> None:
    section = draft.settings.analysis
    if section.stopping is Stopping.FIXED:
        return
    if section.margin is not None:
        raise _bad("stopping", 'stopping early can show only BETTER or WORSE. With a `margin`, use "fixed".')
    for gate in (gate for gate in gates if gate in _NEED_EVERY_UNIT):
        raise _bad("stopping", f'the gate `{gate}` needs every unit, so it needs stopping = "fixed".')
    general = section.scope is Scope.GENERAL
    blocks = len(draft.cases) * (1 if general else draft.settings.repetitions)
    if section.stopping is Stopping.FIVE_LOOKS and blocks < FEWEST_BLOCKS_FOR_LOOKS:
        kind = "cases" if general else "pairs (cases times repetitions)"
        raise _bad(
            "stopping", f"five looks need at least {FEWEST_BLOCKS_FOR_LOOKS} {kind}, and this study has {blocks}."
        )


def _score(section: AnalysisSection, graders: ResolvedGraders) -> ScoreOutcome | None:
    if section.score is None:
        if section.range or section.lower_is_better:
            raise _bad("range", "`range` and `lower_is_better` describe a `score`, and there is none.")
        return None
    grader, _, name = section.score.rpartition(".")
    everywhere = [each for each, resolved in graders.items() if resolved.design.cases is None]
    if grader not in everywhere or not name.isascii():
        raise _bad(
            "score",
            f"`score` must be GRADER.SCORE, of a grader that applies to every case. {nearest(grader, everywhere)}",
        )
    if section.range is None or not -1e15 <= section.range[0] < section.range[1] <= 1e15:
        raise _bad("range", "a `score` needs its `range`, from low to high, such as [1, 5].")
    known = graders[grader].grader.score_ranges()
    if known is not None and name not in known:
        raise _bad("score", f"the grader `{grader}` gives no score `{name}`. {nearest(name, known)}")
    if known and not section.range[0] <= known[name][0] < known[name][1] <= section.range[1]:
        raise _bad("range", f"`range` must cover the grader's own, {list(known[name])}.")
    low, high = map(signed_decimal_text, section.range)
    return ScoreOutcome(
        grader, name, worst=high if section.lower_is_better else low, best=low if section.lower_is_better else high
    )
