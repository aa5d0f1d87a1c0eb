"""A round of exploration in a few words, for the terminal's table and the report's picture."""

from ledgerd.analysis.findings import change, points, points_range, ratio_interval
from ledgerd_contracts.reports import Comparison
from ledgerd_contracts.rounds import Round, RoundCandidate


def change_in(own: Round, candidate: RoundCandidate) -> str:
    """A round with another control or model must not pass for one more edit."""
    return (_in_brief(candidate.changes) or "none") + f"; also changed: {_in_brief(own.changes)}" * bool(own.changes)


def _in_brief(changes: list[str]) -> str:
    first = changes[0].partition("\n")[0].replace(": changed, lines", "") if changes else ""
    return first[:60] + f", and {len(changes) - 1} more" * (len(changes) > 1)


def estimate_of(comparison: Comparison) -> str:
    passing = comparison.passing or comparison
    ends = [passing.estimate] if comparison.passing else comparison.estimate_range
    estimate = points_range(ends)
    said = f"{estimate} points ({points(passing.lower)} to {points(passing.upper)})"
    if (measure := comparison.measure) is None:
        return said
    if measure not in comparison.ratios:
        return f"{measure} unknown, {said}"
    interval = ratio_interval(measure, comparison.lower, comparison.upper)
    return f"{measure} {change(measure, comparison.estimate)} ({interval}), {said}"
