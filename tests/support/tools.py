import os
import shutil

import pytest


def lacking(reason):
    """A test that needs an outside program skips without it, except in CI."""
    (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(reason)


def program(name, package=None):
    return shutil.which(name) or lacking(f"`{name}` is not on the PATH. On Debian: apt install {package or name}")
