"""Where every tool is required, as in CI, a skipped test is a failed one, unless the outside data is absent."""

import os

import pytest

from tests.support.shared import ABSENT, DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    if report.skipped and os.environ.get("REQUIRE_TOOLS") and (DATA.exists() or ABSENT not in str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped here: {report.longrepr}"
    return report
