"""A forked command has every module already, so it would not notice two that can be imported in only one order."""

import re

from tests.support.manual import ROOT

EACH_ALONE = """
import gc, importlib, os, sys
gc.disable()
import trialctl.main, aiohttp.web, httpx2  # The libraries only save time.

for name in sys.argv[1:]:
    if name not in sys.modules:
        if not os.fork():
            importlib.import_module(name)
            os._exit(0)
        assert os.wait()[1] == 0, name
"""


def test_what_a_command_imports_late_can_be_imported_first(site):
    sources = "".join(each.read_text() for each in ROOT.glob("cli/trialctl/**/*.py"))
    late = set(re.findall(r"^ +from ((?:ledgerd|trialctl)[\w.]*) import", sources, re.M))
    assert len(late) > 20
    site.run("-c", EACH_ALONE, *sorted(late), program="python")
