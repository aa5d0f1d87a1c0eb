"""Reference players for tool worlds. Cases that cannot tell these apart will not tell models apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ledgerd_contracts import Case
from ledgerd_plugins import worlds

PLAYERS = ("naive", "observe-everything", "perfect")


class Play(NamedTuple):
    calls: list[worlds.Observation]
    report: str


def plays(cases: Sequence[Case]) -> list[dict[str, Play]]:
    """For each case, by player. Raises SetupError."""
    values: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for fact, value in worlds.facts_of(case).items():
            values[fact][json.dumps(value)] += 1
    found = []
    for case in cases:
        facts, world = worlds.facts_of(case), worlds.world_in(case.columns.get(worlds.COLUMN))
        guesses = {fact: json.loads(values[fact].most_common(1)[0][0]) for fact in facts}
        truth = _report({fact: value for fact, value in facts.items() if any(fact in each.shows for each in world)})
        moves = (Play([], _report(guesses)), Play(world, truth), Play(_needed(world), truth))
        found.append(dict(zip(PLAYERS, moves, strict=True)))
    return found


def _needed(world: list[worlds.Observation]) -> list[worlds.Observation]:
    """At each step, the call that shows the most facts not yet seen."""
    unseen, calls = {fact for each in world for fact in each.shows}, []
    while unseen:
        calls.append(max(world, key=lambda each: len(unseen.intersection(each.shows))))
        unseen.difference_update(calls[-1].shows)
    return calls


def _report(facts: dict[str, object]) -> str:
    return json.dumps({"claims": [{"fact": fact, "value": value} for fact, value in facts.items()]})
