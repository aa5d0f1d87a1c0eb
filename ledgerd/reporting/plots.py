"""The intervals that a report's page draws, each around zero: no change."""

from dataclasses import dataclass

from ledgerd.analysis.findings import level, points, ratio_interval
from ledgerd_contracts.codes import Measure
from ledgerd_contracts.reports import Comparison, Report, SectionReport

AXIS_LIMITS = (0.1, 0.2, 0.5, 1.0)


@dataclass(frozen=True)
class Line:
    arm: str
    verdict: str  # Empty where the line only guards one.
    interval: tuple[float, float]
    estimate: tuple[float, float]
    label: str
    description: str


@dataclass(frozen=True)
class Plot:
    caption: str
    lines: list[Line]
    margin: float | None

    @property
    def axis(self) -> float:
        widest = max(abs(end) for line in self.lines for end in (*line.interval, self.margin or 0))
        return next((limit for limit in AXIS_LIMITS if widest <= limit), AXIS_LIMITS[-1])

    def x(self, value: float) -> str:
        return f"{50 + 50 * max(-1, min(1, value / self.axis)):.2f}%"


def plots_of(report: Report) -> list[Plot]:
    by = ", by the latest grades" * bool(report.latest)
    if report.sections:
        return [Plot(f"What having each section does, in points{by}", list(map(_of_section, report.sections)), None)]
    control, margin = report.comparisons[0].control, float(report.analysis.margin or 0) or None
    passing = [_in_points(each) for each in report.comparisons]
    if (measure := report.analysis.measure) is None:
        return [Plot(f"Difference from {control}, in points{by}", passing, margin)]
    ratios = [_in_percent(measure, each) for each in report.comparisons]
    return [
        Plot(f"Change in total {measure} from {control}, in percent{by}", ratios, None),
        Plot(f"Difference in {'score' if report.analysis.score else 'passing'}, in points{by}", passing, margin),
    ]


def _of_section(section: SectionReport) -> Line:
    label = f"{points(section.lower)} to {points(section.upper)}"
    interval, description = (section.lower, section.upper), f"{level(section.alpha)} interval {label} points"
    return Line(section.title, section.verdict, interval, section.estimate_range, label, description)


def _in_points(comparison: Comparison) -> Line:
    found = comparison.passing or comparison
    label = f"{points(found.lower)} to {points(found.upper)}"
    estimate = (found.estimate, found.estimate) if comparison.passing else comparison.estimate_range
    verdict, description = (
        comparison.verdict * (not comparison.passing),
        f"{level(comparison.alpha)} interval {label} points",
    )
    return Line(comparison.arm, verdict, (found.lower, found.upper), estimate, label, description)


def _in_percent(measure: Measure, comparison: Comparison) -> Line:
    label, (low, high) = ratio_interval(measure, comparison.lower, comparison.upper), comparison.estimate_range
    interval, description = (comparison.lower - 1, comparison.upper - 1), f"{level(comparison.alpha)} interval {label}"
    return Line(comparison.arm, comparison.verdict, interval, (low - 1, high - 1), label, description)
