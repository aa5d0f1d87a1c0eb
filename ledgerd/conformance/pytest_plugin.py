"""Gives plugin authors' tests the fixture `ledgerd_conformance`, so that they import nothing of the daemon's."""

from collections.abc import Callable

import pytest


@pytest.fixture
def ledgerd_conformance() -> Callable[[str], None]:
    """Call it with the name of an installed host or grader."""
    from ledgerd.conformance.checks import check_plugin

    def check(name: str) -> None:
        found = check_plugin(name)
        for outcome, end in (("failed", pytest.fail), ("skipped", pytest.skip)):
            if lines := [f"{each.kind} {each.name}: {each.detail}" for each in found if each.outcome == outcome]:
                end("\n".join(lines))

    return check
