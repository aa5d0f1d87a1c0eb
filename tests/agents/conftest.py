"""These tests run the real CLIs that `make test-agents` installs, against the scripted provider only."""

import shutil
from pathlib import Path

import pytest

from tests.support.tools import lacking

INSTALLED = Path(__file__).resolve().parents[2] / ".cache/agents/node_modules/.bin"


@pytest.fixture(autouse=True)
def real_clis(site, sandbox):
    if not INSTALLED.exists():
        lacking("run `make test-agents` to install the CLIs")
    site.env["PATH"] = f"{INSTALLED}:{site.env['PATH']}:{Path(shutil.which('node')).parent}"
