"""Commands that were labelled by running each and comparing files and refs."""

import json

import pytest

from ledgerd_plugins.shell import classify
from tests.support.shared import shared_path

ROWS = [json.loads(line) for line in shared_path("shell-commands.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["command"])
def test_effect_and_git_actions_match_what_was_observed(row):
    result = classify(row["command"])
    observed = "mutates" if row["mutates"] else "read-only"
    assert result.effect == ("unknown" if row["group"] == "opaque" else observed)
    assert result.git == row["git"]
