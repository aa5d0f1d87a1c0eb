"""Known answers from outside the project, which tests read in place."""

import json
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def shared_path(name):
    if not (DATA / name).exists():
        pytest.skip(f"the outside test data {name} is not beside this checkout", allow_module_level=True)
    return DATA / name


def shared_json(name):
    return json.loads(shared_path(name).read_text())
