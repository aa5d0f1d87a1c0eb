"""Records pytest's results. Under xdist it does so in the controller, which is told of them all."""

from typing import Any

import pytest

from . import recording

_QUESTIONS = {"--version", "-V", "--help", "-h"}


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: "list[str]") -> None:
    record = recording.begin("pytest")
    if record is None:
        return
    early_config.add_cleanup(recording.end)
    # As it was typed: `--version` in the configuration is a way to run no tests.
    typed = getattr(getattr(early_config, "invocation_params", None), "args", args)
    if _QUESTIONS.isdisjoint(typed):
        record.announce()
        early_config.pluginmanager.register(_Reporter(record), "ledgerd-reporter")


class _Reporter:
    def __init__(self, record: recording.Recording) -> None:
        self._record = record
        self._passing: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        if not self._record.runs_all:
            return
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        # xdist's workers parse the command line and the configuration afresh.
        typed = getattr(config, "invocation_params", None)
        if typed and getattr(config.option, "dist", "no") != "no" and "--" not in typed.args:
            object.__setattr__(typed, "args", (*typed.args, "--maxfail=0"))

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._record.add("failed" if report.failed else "skipped", report.nodeid or ".")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record.add("started", nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = report.nodeid
        if report.failed:
            self._record.add("failed", test)
        elif type(report).__name__.lower() == "subtestreport":
            return
        elif report.skipped or hasattr(report, "wasxfail"):
            self._record.add("skipped", test)
        elif report.passed and report.when == "call":
            self._passing.add(test)
        elif report.passed and report.when == "teardown":
            self._record.add("passed" if test in self._passing else "skipped", test)
            self._passing.discard(test)
