"""Finds the tests that a case lists among those that ran. SWE-bench spells ids as it read them from logs."""

import re
from collections.abc import Iterable

from ledgerd_plugins.runners.results import Results

_DJANGO = re.compile(r"(\w+) \(([\w.]+)\)")


def statuses(listed: Iterable[str], results: Results) -> dict[str, str]:
    """Passed, failed, skipped or absent. An id that stands for several tests has passed only if they all have."""
    ran = results.passed | results.failed | results.skipped
    others = {name: set(tests) for name, tests in results.aliases.items()}
    for test in ran:
        if " " in test and "[" in (cut := test.partition(" ")[0]):
            others.setdefault(cut, set()).add(test)

    def status(name: str) -> str:
        tests = {name, _dotted(name)} & ran or others.get(name)
        if not tests:
            return "absent"
        return "failed" if tests & results.failed else "skipped" if tests & results.skipped else "passed"

    return {name: status(name) for name in listed}


def pytest_files(listed: Iterable[str]) -> list[str] | None:
    """None unless they are node ids. SWE-bench's lists also hold scraps of logs, which name no file."""
    files = {file for file, mark, _ in (each.partition("::") for each in listed) if mark and file.endswith(".py")}
    return sorted(files) or None


def _dotted(name: str) -> str:
    """`test_x (pkg.Class)`, which from Python 3.11 is `test_x (pkg.Class.test_x)`."""
    found = _DJANGO.fullmatch(name)
    return f"{found[2].removesuffix(f'.{found[1]}')}.{found[1]}" if found else name
