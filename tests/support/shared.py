"""Known answers from outside the project, which tests read in place."""

import json
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
ABSENT = "the outside test data is not beside this checkout"


def shared_path(name):
    if not DATA.exists():
        pytest.skip(ABSENT, allow_module_level=True)
    if not (DATA / name).exists():
        pytest.fail(f"{DATA} lacks {name}")
    return DATA / name


def shared_json(name):
    return json.loads(shared_path(name).read_text())
