"""What the `tests` and `command` graders both conclude from a run, in the same words."""

from collections.abc import Collection

from ledgerd_contracts import Grade, Outcome
from ledgerd_plugins.runners.results import Results

NAMES_SHOWN = 8
TIMED_OUT = "The tests were ended: they timed out, or printed without end."


def named(what: str, tests: Collection[str], out_of: int | None = None) -> list[str]:
    """A line such as `2 of 9 listed tests failed: a, b`, or none."""
    if not tests:
        return []
    shown = [each[:200] for each in (sorted(tests) if isinstance(tests, set) else list(tests))[:NAMES_SHOWN]]
    more = f" and {len(tests) - len(shown)} more" if len(tests) > len(shown) else ""
    count = f"{len(tests)} of {out_of} listed tests" if out_of else f"{len(tests)} test{'s' * (len(tests) > 1)}"
    return [f"{count} {what}: {', '.join(shown)}{more}."]


def no_test_ran(results: Results) -> str | None:
    """Why an exit code of 0 is not to be believed."""
    if results.unfinished:
        return f"The runner exited with 0 part of the way through. {named('did not end', results.unfinished)[0]}"
    if results.runner and not (results.passed or results.failed):
        skipped = f" It skipped {len(results.skipped)}." if results.skipped else ""
        return f"No test ran, although {results.runner} exited with 0.{skipped}"
    return None


def lacking(results: Results) -> Grade:
    return Grade(
        Outcome.ERROR,
        f"The tests cannot run, with or without the agent's changes: `{results.missing_runner}` is missing. "
        f"Install it with the `command` of [setup] in study.toml, or correct the test command.\n{results.tail}".strip(),
    )
