"""CI cannot pass without the tests that read the outside data. Each case runs pytest on a tiny project."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("data", "at_import", "in_test", "said"),
    [
        ("known.json", "", 'shared_json("known.json")', "2 passed"),
        (None, 'shared_json("known.json")', "pass", "1 passed, 1 skipped"),
        ("other.json", 'shared_json("known.json")', "pass", "1 error"),
        ("known.json", "pytest.skip(ABSENT, allow_module_level=True)", "pass", "1 error"),
        ("known.json", "", "pytest.skip(ABSENT)", "1 failed, 1 passed"),
        (None, "", "pytest.skip('no compiler')", "1 failed, 1 passed"),
    ],
)
def test_only_the_absence_of_the_whole_folder_excuses_a_skip(site, data, at_import, in_test, said):
    here = Path(__file__).parent
    files = {f"main/tests/support/{each}": (here / each).read_text() for each in ("shared.py", "skips.py")}
    files["main/tests/test_reader.py"] = f"from tests.support.shared import *\n{at_import}\ndef test_it(): {in_test}"
    files["main/tests/test_other.py"] = "def test_other(): pass"
    site.write(site.root, files | ({f"shared/data/{data}": "[]"} if data else {}))
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "REQUIRE_TOOLS": "1"}
    argv = [sys.executable, "-m", "pytest", "-q", "-p", "tests.support.skips"]
    done = subprocess.run(argv, cwd=site.root / "main", env=variables, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(f"{said} in ")
