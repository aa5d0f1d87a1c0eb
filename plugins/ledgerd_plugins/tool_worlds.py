"""Tool worlds: what each tool call would show in one case, and the baselines that its cases must tell apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from ledgerd_contracts import Case, SetupError
from ledgerd_plugins.graders.common import column, structured

COLUMN = "world"
NO_RESULT = "No result."

BASELINES = ("naive", "observe-everything", "perfect")


class Observation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tool: str
    result: Any
    args: dict[str, Any] = {}  # A call must agree with these, and may have more.
    shows: list[str] = []

    @property
    def text(self) -> str:
        return self.result if isinstance(self.result, str) else json.dumps(self.result, ensure_ascii=False)


def world_in(value: object) -> list[Observation]:
    """Raises SetupError."""
    if value is None:
        raise SetupError(f"this case has no `{COLUMN}`, which holds its tools' answers.")
    try:
        return msgspec.convert(structured(value, COLUMN), list[Observation])
    except msgspec.ValidationError as error:
        raise SetupError(f"this case's `{COLUMN}` is not a list of tool, args, result and shows: {error}.") from None


def facts_of(case: Case) -> dict[str, Any]:
    """Raises SetupError."""
    facts = structured(column(case, "expected"), "expected")
    if not isinstance(facts, dict) or not facts:
        raise SetupError('this case\'s `expected` must give each fact\'s true value, such as {"disk": "full"}.')
    return facts


def observe(world: list[Observation], tool: str | None, arguments: object) -> Observation | None:
    """The first that fits."""
    if not isinstance(arguments, dict):
        return None
    fitting = (each for each in world if each.tool == tool and each.args.keys() <= arguments.keys())
    return next(
        (each for each in fitting if all(same(arguments[name], value) for name, value in each.args.items())), None
    )


def same(given: object, wanted: object) -> bool:
    """Letter case, surrounding space and quoting a number make no difference."""
    return _plain(given) == _plain(wanted)


def _plain(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return (whole if isinstance(whole, str) else json.dumps(whole, sort_keys=True)).strip().casefold()


class BaselineRun(NamedTuple):
    calls: list[Observation]
    report: str


def baseline_runs(cases: Sequence[Case]) -> list[dict[str, BaselineRun]]:
    """For each case, by baseline. Raises SetupError."""
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for fact, value in facts_of(case).items():
            values[fact][json.dumps(value)] += 1
    found = []
    for case in cases:
        facts, world = facts_of(case), world_in(case.columns.get(COLUMN))
        guesses = {fact: json.loads(values[fact].most_common(1)[0][0]) for fact in facts}
        truth = _report({fact: value for fact, value in facts.items() if any(fact in each.shows for each in world)})
        moves = (BaselineRun([], _report(guesses)), BaselineRun(world, truth), BaselineRun(_needed(world), truth))
        found.append(dict(zip(BASELINES, moves, strict=True)))
    return found


def _needed(world: list[Observation]) -> list[Observation]:
    """At each step, the call that shows the most facts not yet seen."""
    unseen, calls = {fact for each in world for fact in each.shows}, []
    while unseen:
        calls.append(max(world, key=lambda each: len(unseen.intersection(each.shows))))
        unseen.difference_update(calls[-1].shows)
    return calls


def _report(facts: dict[str, object]) -> str:
    return json.dumps({"claims": [{"fact": fact, "value": value} for fact, value in facts.items()]})
