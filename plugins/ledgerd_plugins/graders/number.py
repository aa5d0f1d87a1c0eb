"""The `number` grader."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from ledgerd_contracts import Case, Evidence, Grade, Grader, GraderClass, Options, Outcome, SetupError, hookimpl
from ledgerd_plugins.graders.common import column

# A minus counts only where it cannot be a hyphen, and a comma only between groups of three.
_NUMBER = re.compile(
    r"(?:(?<![\w)])[-\u2212][$€£]?)?(?<![\w.])(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?:[eE][-+]?\d{1,3}(?!\d)|/[1-9]\d*)?",
    re.ASCII,
)


class NumberOptions(Options):
    value: float | None = None
    column: str = "expected"
    tolerance: Annotated[float, Meta(ge=0)] = 0
    relative_tolerance: Annotated[float, Meta(ge=0)] = 0
    pick: Literal["last", "first", "only"] = "last"


class Number(Grader[NumberOptions]):
    name = "number"
    version = "1"
    options_type = NumberOptions
    example_options = {"value": 42}

    def check(self, case: Case) -> None:
        self._wanted(case)

    def grade(self, case: Case, evidence: Evidence) -> Grade:
        options, wanted, found = (
            self.options,
            self._wanted(case),
            _NUMBER.findall(evidence.final_text.replace("{,}", ",")),
        )
        if not found or (options.pick == "only" and len(found) > 1):
            return Grade(Outcome.FAIL, f"The answer holds {len(found)} numbers.")
        given = found[0 if options.pick == "first" else -1]
        if len(given) > 1000:
            return Grade(Outcome.FAIL, "The answer's number has over 1,000 digits.")
        allowed = max(Decimal(str(options.tolerance)), abs(wanted) * Decimal(str(options.relative_tolerance)))
        is_close = abs(_decimal(given) - wanted) <= allowed
        reason = (
            f"The answer gives {given[:40]}, which is {'within' if is_close else 'more than'} {allowed} from {wanted}."
        )
        return Grade(Outcome.PASS if is_close else Outcome.FAIL, reason)

    def _wanted(self, case: Case) -> Decimal:
        options = self.options
        written = str(column(case, options.column) if options.value is None else options.value).strip()
        # 1,234 is a thousand in one country's spreadsheet, and a little over one in the next.
        if not _NUMBER.fullmatch(written) or re.fullmatch(r"-?\d{1,3},\d{3}", written):
            raise SetupError(f"`{written[:40]}` is not clearly a number. Write it like 1234.5, with no comma.")
        return _decimal(written)


def _decimal(text: str) -> Decimal:
    number, _, divisor = re.sub("[,$€£]", "", text).replace("\u2212", "-").partition("/")
    return Decimal(number) / int(divisor) if divisor else Decimal(number)


@hookimpl
def ledgerd_graders() -> list[GraderClass]:
    return [Number]
