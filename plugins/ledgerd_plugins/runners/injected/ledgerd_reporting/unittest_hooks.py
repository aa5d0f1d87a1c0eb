"""Records what the outermost suite tells its result, whichever runner made the two."""

import functools
import os
import sys
from typing import Any

from . import recording

__unittest = True  # Leaves these frames out of the tracebacks that unittest prints.

_STATUSES = {
    "startTest": "started",
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
_START = os.getcwd()  # noqa: PTH109


class _State:
    record: "recording.Recording | None" = None
    is_running = False


def install(unittest: Any) -> None:
    unittest.TestProgram.__init__ = _recorded(unittest.TestProgram.__init__)
    for kind in (unittest.BaseTestSuite, unittest.TestCase):
        kind.__call__ = _recorded(_watched(kind.__call__))


def _recorded(method: Any) -> Any:
    @functools.wraps(method)
    def call(*args: Any, **options: Any) -> Any:
        record = recording.begin("unittest")
        if record is None:
            return method(*args, **options)
        _State.record = record
        record.announce()
        try:
            return method(*args, **options)
        finally:
            _State.record = None
            recording.end()

    return call


def _watched(method: Any) -> Any:
    @functools.wraps(method)
    def call(test: Any, *args: Any, **options: Any) -> Any:
        result: Any = args[0] if args else options.get("result")
        if _State.record is None or _State.is_running or not hasattr(result, "__dict__"):
            return method(test, *args, **options)
        if _State.record.runs_all:
            result.failfast = False
        listeners = {name: _listener(result, name, _State.record) for name in _STATUSES if hasattr(result, name)}
        before = {name: value for name, value in vars(result).items() if name in listeners}
        vars(result).update(listeners)
        _State.is_running = True
        try:
            return method(test, *args, **options)
        finally:
            _State.is_running = False
            for name in listeners:
                vars(result).pop(name, None)
            vars(result).update(before)

    return call


def _listener(result: Any, name: str, record: recording.Recording) -> Any:
    method = getattr(result, name)

    def call(test: Any, *args: Any, **options: Any) -> Any:
        is_passing_subtest = name == "addSubTest" and args[-1:] == (None,)
        if not is_passing_subtest:
            record.add(_STATUSES[name], *_names(test))
        return method(test, *args, **options)

    return call


def _names(test: Any) -> "list[str]":
    if type(test).__name__ == "_SubTest":
        test = test.test_case
    name = str(test.id())
    for stand_in in ("unittest.loader._FailedTest.", "unittest.loader.ModuleSkipped."):
        name = name.replace(stand_in, "")
    script = getattr(sys.modules["__main__"], "__file__", None)
    if name.startswith("__main__.") and script:
        module = os.path.relpath(os.path.join(_START, script), _START).rpartition(".")[0]  # noqa: PTH118
        name = module.replace("/", ".") + name[len("__main__") :]
    # SWE-bench lists some of Django's tests by the first line of their docstring.
    description = test.shortDescription()
    return [name, str(description)] if description else [name]
