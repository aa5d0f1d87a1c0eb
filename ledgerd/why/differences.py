"""One candidate's differences from the control, ranked, with the cases that show them best."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ledgerd.why.chance import standing_out
from ledgerd.why.measures import MEASURES, Rank, phrase
from ledgerd_contracts.why import Difference, Example

EXAMPLES = 3
NAMES_COMPARED = 40  # The most used skills and tools.
IN_SUMMARY = 2
SMALLEST_SHARE_OF_BILL = 0.02
WITHHELD = "(name withheld)"

Key = tuple[str, str | None]  # A measure, and the name of one skill or tool.
Values = Mapping[Key, float]  # A measure that is absent is unknown. A name that is absent was not used.


class Pair(NamedTuple):
    case: str
    unit: str  # The candidate's.
    control: Values
    candidate: Values

    def values(self, key: Key) -> tuple[float, float] | None:
        is_known = (key[0], None) in self.control and (key[0], None) in self.candidate
        return (self.control.get(key, 0), self.candidate.get(key, 0)) if is_known else None


def differences_of(
    arm: str, pairs: Sequence[Pair], candidates: int, seed: int, may_show: Callable[[str], bool]
) -> list[Difference]:
    """`may_show` says whether the reader may see the name of a skill or tool."""
    uses = Counter(key for pair in pairs for key in (*pair.control, *pair.candidate) if key[1] is not None)
    keys: list[Key] = [(name, None) for name in MEASURES]
    keys += sorted(uses, key=lambda key: (-uses[key], key))[:NAMES_COMPARED]
    keys.sort(key=lambda key: list(MEASURES).index(key[0]))
    causes = sum(MEASURES[measure].rank is Rank.ACTION for measure, _ in keys)
    measures = [[pair.values(key) for pair in pairs] for key in keys]
    found = [keys[at] for at in standing_out(measures, causes, candidates, seed)]
    found = [key for key in found if not _is_a_trifle(key, pairs)]
    # One skill's name says more than the total of all, and the total more than a name that is withheld.
    named = {measure for measure, name in found if name is not None and may_show(name)}
    differences = []
    for measure, name in found:
        is_withheld = name is not None and not may_show(name)
        if not ((name is None and measure in named) or (is_withheld and (measure, None) in found)):
            differences.append(_difference(arm, (measure, name), WITHHELD if is_withheld else name, pairs))
    return sorted(differences, key=lambda each: (MEASURES[each.measure].rank, -round(_size(each), 6)))


def _is_a_trifle(key: Key, pairs: Sequence[Pair]) -> bool:
    """A short prompt's price can double in every pair, and be next to nothing of the bill."""
    if MEASURES[key[0]].rank is not Rank.PART_OF_COST or not key[0].endswith("_microusd"):
        return False
    gap = sum(values[1] - values[0] for pair in pairs if (values := pair.values(key)))
    bill = sum(max(values) for pair in pairs if (values := pair.values(("cost_microusd", None))))
    return abs(gap) < SMALLEST_SHARE_OF_BILL * bill


def _size(difference: Difference) -> float:
    """Relative, but damped for counts near zero, where a rare event would look like the largest change."""
    return abs(difference.candidate - difference.control) / (difference.candidate + difference.control + 1)


def _difference(arm: str, key: Key, name: str | None, pairs: Sequence[Pair]) -> Difference:
    known = [(pair, values) for pair in pairs if (values := pair.values(key))]
    control, candidate = (fmean(values[side] for _, values in known) for side in (0, 1))
    sign = 1 if candidate > control else -1
    return Difference(
        arm=arm,
        measure=key[0],
        name=name,
        control=control,
        candidate=candidate,
        pairs=len(known),
        pairs_agreeing=sum(sign * (ours - theirs) > 0 for _, (theirs, ours) in known),
        sentence=f"{arm} {phrase(key[0], name, control, candidate)}.",
        examples=sorted(
            (each for each in _by_case(known, sign) if sign * (each.candidate - each.control) > 0),
            key=lambda each: (sign * (each.control - each.candidate), each.case),
        )[:EXAMPLES],
    )


def _by_case(known: Sequence[tuple[Pair, tuple[float, float]]], sign: int) -> Iterator[Example]:
    cases = defaultdict(list)
    for pair, (control, candidate) in known:
        cases[pair.case].append((sign * (control - candidate), pair.unit, control, candidate))
    for case, rows in cases.items():
        yield Example(case, fmean(row[2] for row in rows), fmean(row[3] for row in rows), min(rows)[1])


def summary_of(differences: Sequence[Difference]) -> str:
    """One sentence on one candidate. Counts of calls would mostly repeat an action that it has already named."""
    first, *rest = differences
    is_action = MEASURES[first.measure].rank is Rank.ACTION
    chosen = [first, *(each for each in rest if not (is_action and each.measure in ("commands", "tool_calls")))]
    phrases = [
        phrase(each.measure, each.name, each.control, each.candidate, each is first) for each in chosen[:IN_SUMMARY]
    ]
    return f"{first.arm} {', and '.join(phrases)}."
