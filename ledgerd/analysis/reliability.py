"""The chance that some, or all, of k tries at a case pass."""

from collections.abc import Sequence
from math import comb
from statistics import fmean

from ledgerd.core.state import Reading
from ledgerd_contracts.reports import Reliability

USUAL_TRIES = (2, 3, 5, 10)


def pass_at_k(passes: int, repetitions: int, k: int) -> float:
    return 1 - comb(repetitions - passes, k) / comb(repetitions, k)


def pass_hat_k(passes: int, repetitions: int, k: int) -> float:
    return comb(passes, k) / comb(repetitions, k)


def reliability_of(cases: Sequence[Sequence[Reading]]) -> list[Reliability]:
    """Each figure with the missing units as failures, and as passes."""
    fewest = [(sum(each.passed is True for each in case), len(case)) for case in cases if case]
    most = [(sum(each.passed is not False for each in case), len(case)) for case in cases if case]
    repetitions = min(tries for _, tries in fewest)
    found = []
    for k in sorted({1, *(each for each in USUAL_TRIES if each < repetitions), repetitions}):
        some, every = (
            [fmean(chance(*case, k) for case in side) for side in (fewest, most)] for chance in (pass_at_k, pass_hat_k)
        )
        found.append(Reliability(k, (some[0], some[1]), (every[0], every[1])))
    return found
