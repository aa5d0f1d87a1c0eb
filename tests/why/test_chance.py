"""Seeded studies through the search for differences. `-s` prints the rates, and `--torture` runs more."""

import random

import pytest

from ledgerd.why.differences import Pair, differences_of, summary_of


def attempt(generator, difficulty, reads_factor=1.0, reads_per_turn=1):
    """Heavy-tailed counts that share the case's difficulty and the attempt's effort, and what they lead to."""
    effort = difficulty * generator.lognormvariate(0, 0.5)

    def some(usual):
        return int(usual * effort * generator.lognormvariate(0, 0.3) + generator.random())

    did = {"files_read": some(6 * reads_factor), "test_runs": some(3), "files_edited": some(2), "searches": some(3)}
    did |= {"subagents": some(0.1), "skills": some(0.3), "mcp_tools": some(0.5), "other_tools": some(0.5)}
    calls = sum(did.values())
    turns = 1 + calls - did["files_read"] + did["files_read"] // reads_per_turn
    results = turns * calls * generator.lognormvariate(5, 0.5)
    values = did | {
        "commands": did["test_runs"] + did["searches"],
        "failed_commands": generator.randint(0, did["test_runs"]),
        "tool_calls": calls,
        "turns": turns,
        "output_tokens": 200 * turns * generator.lognormvariate(0, 0.3),
        "instructions_microusd": 5000 * turns,
        "tool_results_microusd": results,
        "cost_microusd": 5000 * turns + results,
    }
    named = {(kind, f"name{generator.randrange(3)}"): did[kind] for kind in ("skills", "mcp_tools") if did[kind]}
    return {(name, None): value for name, value in values.items()} | named


def study(seed, cases, repetitions, candidates=1, reads_factor=1.0, reads_per_turn=1):
    generator = random.Random(seed)
    blocks = [(case, hard) for case in range(cases) for hard in [generator.lognormvariate(0, 1)] * repetitions]
    controls = [attempt(generator, hard, 1, reads_per_turn) for _, hard in blocks]
    found = []
    for _ in range(candidates):
        pairs = [
            Pair(f"c{case}", "", control, attempt(generator, hard, reads_factor, reads_per_turn))
            for (case, hard), control in zip(blocks, controls, strict=True)
        ]
        found += differences_of("candidate", pairs, candidates, seed, lambda _: True)
    return found


@pytest.mark.parametrize(
    ("cases", "repetitions", "candidates", "studies"), [(4, 2, 1, 300), (20, 3, 1, 30), (5, 2, 3, 50)]
)
def test_identical_arms_are_told_apart_in_at_most_one_study_in_ten(cases, repetitions, candidates, studies, request):
    studies = 2000 if request.config.getoption("--torture") else studies
    rate = sum(bool(study(seed, cases, repetitions, candidates)) for seed in range(studies)) / studies
    print(f"{cases} x {repetitions}, {candidates} candidate(s): {rate:.1%} of {studies} studies")
    assert rate <= 0.1


@pytest.mark.parametrize("reads_per_turn", [1, 4])
def test_twice_the_reading_comes_first_through_the_noise(reads_per_turn, request):
    studies = 500 if request.config.getoption("--torture") else 10
    found = [study(seed, 20, 3, reads_factor=2, reads_per_turn=reads_per_turn) for seed in range(studies)]
    first = sum(each[0].measure == "files_read" for each in found if each) / len(found)
    print(f"{reads_per_turn} read(s) a turn: first in {first:.0%} of {len(found)} studies")
    assert first >= 0.9


def differences(rows):
    pairs = [
        Pair(f"c{at}", f"c{at}/new/1", *({(name, None): pair[side] for name, pair in row.items()} for side in (0, 1)))
        for at, row in enumerate(rows)
    ]
    return differences_of("new", pairs, 1, 0, lambda _: True)


def test_a_cause_comes_before_larger_effects_in_a_small_study():
    rows = [
        {"files_read": (n, 2 * n), "commands": (1, n + 1), "turns": (n + 1, 2 * n + 1), "cost_microusd": (n, 9 * n)}
        for n in (1, 2, 8, 30) * 2
    ]
    found = differences(rows)
    assert [each.measure for each in found] == ["files_read", "commands", "turns", "cost_microusd"]
    assert summary_of(found) == "new read 20 files an attempt against 10, and took 22 turns against 11."
    assert [each.case for each in found[0].examples] == ["c3", "c7", "c2"]


def test_it_leaves_out_what_is_tiny_and_what_one_case_reverses():
    assert differences([{"cost_microusd": (1000, 1001)}] * 30) == []
    assert differences([{"cost_microusd": (10, 5)}] * 30 + [{"cost_microusd": (10, 900)}]) == []
