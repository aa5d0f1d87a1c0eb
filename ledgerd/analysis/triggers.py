"""How often a skill fired where it should have, and where it should not. These describe; the verdict is on both."""

from ledgerd.analysis.paired import wilson_interval
from ledgerd.analysis.sample import Sample
from ledgerd_contracts.codes import Outcome
from ledgerd_contracts.plans import GraderDesign
from ledgerd_contracts.reports import FiringRate, TriggerReport


def trigger_reports(sample: Sample) -> list[TriggerReport]:
    graders = (each for each in sample.design.graders if each.should_fire is not None)
    return [TriggerReport(each.plain_name, _rates(sample, each, True), _rates(sample, each, False)) for each in graders]


def _rates(sample: Sample, grader: GraderDesign, should_fire: bool) -> dict[str, FiringRate]:
    plan, design = sample.plan, sample.design
    wanted = {case for start, end in grader.should_fire or () for case in range(start, end)}
    cases = {case for case in range(design.cases) if grader.applies_to(case) and (case in wanted) is should_fire}
    firings = {Outcome.PASS: float(should_fire), Outcome.FAIL: float(not should_fire)}
    attempts = map(plan.latest.get, range(len(sample.readings)))
    fired = [firings.get(each.grades.get(grader.name, Outcome.ERROR)) if each else None for each in attempts]
    alpha, rates = float(design.analysis.alpha), {}
    for index, arm in enumerate(design.arms):
        if not (own := [fired[unit] for unit in sample.units_of(index) if plan.case_of(unit) in cases]):
            break
        known = [each for each in own if each is not None]
        rate = sum(known) / len(known) if known else None
        # Beyond these cases, repetitions of one are no further evidence.
        size = len(known) / design.pairs_per_block
        interval = None if rate is None else wilson_interval(rate * size, size, alpha)
        difference = None
        if index:
            paired = sample.paired(index, fired, fired, cases)
            lower, upper = paired.interval(alpha / (len(design.arms) - 1))
            difference = (paired.worst.estimate + paired.best.estimate) / 2, lower, upper
        rates[arm.name] = FiringRate(round(sum(known)), len(known), len(own) - len(known), rate, interval, difference)
    return rates
