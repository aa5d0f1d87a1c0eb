import os

import pytest


def lacking(reason):
    """A test that needs an outside program skips without it, except in CI."""
    (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(reason)
