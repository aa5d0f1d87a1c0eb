"""What is measured of an attempt, and how a difference in it is put in words."""

from enum import IntEnum
from typing import NamedTuple

from ledgerd.text.figures import about_dollars, mean_text


class Rank(IntEnum):
    """Reading more files also takes more calls, turns and money. The reader can act on the first, so it leads."""

    ACTION = 0
    CALLS = 1
    TURNS = 2
    COST = 3
    PART_OF_COST = 4


class Measure(NamedTuple):
    rank: Rank
    phrase: str  # With the amount for `{}`, and `{s}` for a plural's ending.
    named: str = ""  # The same for one skill or tool.


# Between differences of one rank and size, this order decides.
MEASURES = {
    "skills": Measure(Rank.ACTION, "opened a skill {} time{s}", "opened the skill `{name}` {} time{s}"),
    "subagents": Measure(Rank.ACTION, "started {} subagent{s}", "started the subagent `{name}` {} time{s}"),
    "mcp_tools": Measure(Rank.ACTION, "called MCP tools {} time{s}", "called the MCP tool `{name}` {} time{s}"),
    "test_runs": Measure(Rank.ACTION, "ran the tests {} time{s}"),
    "files_read": Measure(Rank.ACTION, "read {} file{s}"),
    "files_edited": Measure(Rank.ACTION, "edited {} file{s}"),
    "searches": Measure(Rank.ACTION, "searched {} time{s}"),
    "other_tools": Measure(Rank.ACTION, "called other tools {} time{s}", "called `{name}` {} time{s}"),
    "failed_commands": Measure(Rank.CALLS, "had {} failed command{s}"),
    "commands": Measure(Rank.CALLS, "ran {} command{s}"),
    "tool_calls": Measure(Rank.CALLS, "made {} tool call{s}"),
    "turns": Measure(Rank.TURNS, "took {} turn{s}"),
    "cost_microusd": Measure(Rank.COST, "cost {}"),
    "output_tokens": Measure(Rank.PART_OF_COST, "wrote {} token{s}"),
    "instructions_microusd": Measure(Rank.PART_OF_COST, "had instructions that cost {}"),
    "tool_results_microusd": Measure(Rank.PART_OF_COST, "had tool results that cost {}"),
}
FROM_CALLS = [name for name, each in MEASURES.items() if each.rank <= Rank.CALLS]
NAMED = [name for name, each in MEASURES.items() if each.named]


def phrase(measure: str, name: str | None, control: float, candidate: float, is_first: bool = True) -> str:
    """Such as "read 6 files an attempt against 11"."""
    if measure.endswith("_microusd"):
        ours, theirs = about_dollars(candidate), about_dollars(control)
    else:
        ours, theirs = mean_text(candidate, beside=control), mean_text(control, beside=candidate)
    form = MEASURES[measure].phrase if name is None else MEASURES[measure].named
    form = form.replace("{} time{s}", "once") if ours == "1" else form
    return f"{form.format(ours, name=name, s='s' * (ours != '1'))}{' an attempt' * is_first} against {theirs}"
