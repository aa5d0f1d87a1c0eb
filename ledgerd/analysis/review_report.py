"""A blinded review's part of a report, with agreement as the raw share, Cohen's kappa and Krippendorff's alpha."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean

from ledgerd.analysis.comparisons import compare_at_the_end
from ledgerd.analysis.sample import Sample
from ledgerd.core.outcomes import Worth, rated_reading, why_missing, why_unrated, worth_of
from ledgerd.core.state import PlanState, ReviewState, SubmittedLabels
from ledgerd_contracts.codes import Outcome, QuestionType, RaterKind, ReviewStage
from ledgerd_contracts.entries import Rating
from ledgerd_contracts.plans import QuestionDesign
from ledgerd_contracts.reports import Agreement, QuestionArm, QuestionReport, RaterReport, ReviewReport, UnitLabel
from ledgerd_contracts.reviews import UNRESOLVED

Row = Sequence[int | None]  # One item's label from each side. None is missing.


def review_report(plan: PlanState) -> ReviewReport | None:
    report, design, review = raters_report(plan), plan.design.review, plan.review
    if report and design and review and review.is_final:
        report.questions.update((each.name, _question(plan, review, each)) for each in design.questions)
    return report


def raters_report(plan: PlanState) -> ReviewReport | None:
    """Without the questions' figures."""
    design, review, primary = plan.design.review, plan.review, plan.design.primary_question
    if design is None:
        return None
    return ReviewReport(
        stage=review.stage if review else ReviewStage.NOT_BEGUN,
        raters_wanted=design.raters,
        raters=[_rater(each) for each in review.raters] if review else [],
        adjudicator=_rater(review.adjudication) if review and review.adjudication else None,
        outputs=review.packed.outputs if review else 0,
        flagged=review.packed.flagged if review else 0,
        flagged_omitted=review is not None and review.packed.omitted,
        primary=primary.name if primary else None,
        questions={},
    )


def labels_of(plan: PlanState, unit: int) -> dict[str, list[UnitLabel]]:
    if not (plan.design.review and plan.review and plan.review.is_final):
        return {}

    def label(question: QuestionDesign, rating: Rating) -> UnitLabel:
        final, *given = (UNRESOLVED if at is None else question.values[at] for at in (rating.final, *rating.labels))
        return UnitLabel(final, given)

    ratings = plan.review.ratings.get(unit, {})
    asked = (each for each in plan.design.review.questions if each.name in ratings)
    return {each.name: [label(each, rating) for rating in ratings[each.name]] for each in asked}


def _rater(given: SubmittedLabels) -> RaterReport:
    own = given.order
    return RaterReport(own.rater, own.kind, own.blind, given.signer, given.wider_access, own.relayed, own.method)


def _measures(question: QuestionDesign) -> dict[str, Worth]:
    if (worth := worth_of(question)) is None:
        return {value: [float(each == value) for each in question.values] for value in question.values}
    if question.type is QuestionType.SCALE:
        return {"lower" if question.lower_is_better else "higher": worth}
    return {" or ".join(question.values[at] for at in question.good): worth}


def _question(plan: PlanState, review: ReviewState, question: QuestionDesign) -> QuestionReport:
    samples = {
        name: Sample(plan, None, [rated_reading(plan, unit, question, worth) for unit in range(plan.counted_units)])
        for name, worth in _measures(question).items()
    }
    ratings = [rating for unit in review.ratings.values() for rating in unit.get(question.name, ())]
    any_sample = next(iter(samples.values()))
    return QuestionReport(
        type=question.type,
        primary=question.primary,
        per_item=question.per_item,
        arms={arm.name: _arm(any_sample, review, question, index) for index, arm in enumerate(plan.design.arms)},
        comparisons={name: compare_at_the_end(sample) for name, sample in samples.items()},
        agreement=agreement_of([each.labels for each in ratings], question.type is QuestionType.SCALE),
        adjudicated=sum(len(set(each.labels)) > 1 for each in ratings),
        people_and_models=_with_model_raters(review, question, ratings) | _with_judges(plan, review, question),
    )


def _arm(sample: Sample, review: ReviewState, question: QuestionDesign, arm: int) -> QuestionArm:
    plan, units, is_scale = sample.plan, sample.units_of(arm), question.type is QuestionType.SCALE
    ratings = [rating for unit in units for rating in review.ratings.get(unit, {}).get(question.name, ())]
    counts = Counter(each.final for each in ratings)
    worth = [float(each) for each in question.values] if is_scale else worth_of(question)
    resolved = [worth[each.final] for each in ratings if each.final is not None] if worth else []
    missing = (unit for unit in units if sample.readings[unit].value is None)
    predictions = [(each.predicted, each.final) for each in ratings]
    return QuestionArm(
        counts={value: counts[at] for at, value in enumerate(question.values)} | {UNRESOLVED: counts[None]},
        mean=fmean(resolved) if resolved else None,
        missing_causes=dict(Counter(why_unrated(plan, unit, question) or why_missing(plan, unit) for unit in missing)),
        prediction=agreement_of(predictions, is_scale) if question.predicted else None,
    )


def _peoples_label(review: ReviewState, rating: Rating) -> int | None:
    """What the people said as one, or else what a person decided between them."""
    raters = zip(review.raters, rating.labels, strict=True)
    theirs = {label for rater, label in raters if rater.order.kind is RaterKind.PERSON}
    if len(theirs) > 1 and review.adjudication and review.adjudication.order.kind is RaterKind.PERSON:
        return rating.final
    return theirs.pop() if len(theirs) == 1 else None


def _with_model_raters(review: ReviewState, question: QuestionDesign, ratings: list[Rating]) -> dict[str, Agreement]:
    return {
        f"rater {rater.order.rater}": agreement_of(
            [(_peoples_label(review, each), each.labels[index]) for each in ratings],
            question.type is QuestionType.SCALE,
        )
        for index, rater in enumerate(review.raters)
        if rater.order.kind is RaterKind.MODEL
    }


def _with_judges(plan: PlanState, review: ReviewState, question: QuestionDesign) -> dict[str, Agreement]:
    """A judge's pass stands against people's finding an output more good than not."""
    worth, people = worth_of(question) or (), {}
    for unit, ratings in review.ratings.items() if worth else ():
        labels = [_peoples_label(review, each) for each in ratings.get(question.name, ())]
        if labels and None not in labels:
            people[unit] = fmean(worth[each or 0] for each in labels) > 0.5
    passes: dict[Outcome | None, int] = {Outcome.PASS: 1, Outcome.FAIL: 0}
    return {
        f"judge {name}": agreement_of(
            [(int(good), passes.get(plan.latest[unit].grades.get(name))) for unit, good in people.items()]
        )
        for name in question.judges
    }


def agreement_of(rows: Sequence[Row], is_interval: bool = False) -> Agreement:
    items = [known for row in rows if len(known := [each for each in row if each is not None]) > 1]
    if not items:
        return Agreement(0, None, None, None)
    raw = sum(1 - Fraction(_distance(each, False), len(each) * (len(each) - 1)) for each in items) / len(items)
    kappa = _kappa(items, Fraction(raw)) if len(rows[0]) == 2 else None
    return Agreement(len(items), float(raw), kappa, _alpha(items, is_interval))


def _kappa(pairs: list[list[int]], raw: Fraction) -> float | None:
    first, second = (Counter(side) for side in zip(*pairs, strict=True))
    chance = Fraction(sum(count * second[value] for value, count in first.items()), len(pairs) ** 2)
    return None if chance == 1 else float((raw - chance) / (1 - chance))


def _alpha(items: list[list[int]], is_interval: bool) -> float | None:
    pooled = [label for each in items for label in each]
    observed = sum(Fraction(_distance(each, is_interval), len(each) - 1) for each in items)
    expected = _distance(pooled, is_interval)
    return float(1 - (len(pooled) - 1) * observed / expected) if expected else None


def _distance(labels: list[int], is_interval: bool) -> int:
    """Summed over ordered pairs."""
    counts = Counter(labels)
    return sum(
        counts[one] * counts[other] * ((one - other) ** 2 if is_interval else one != other)
        for one in counts
        for other in counts
    )
