"""Loaded as Python starts. It waits for pytest or unittest to be imported, and imports next to nothing itself."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    folder = os.path.dirname(__path__[0])  # noqa: PTH120
    sys.path[:] = [each for each in sys.path if each != folder]
    if os.environ.get("LEDGERD_REPORTING"):
        sys.meta_path.insert(0, _Finder())
    # This stands in the place of any sitecustomize that the system or the project has.
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


class _Finder:
    def __init__(self) -> None:
        self._awaited = {"_pytest.config": _add_pytest_plugin, "unittest": _watch_unittest}

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self._awaited:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        # Other kinds of loader are shared between modules.
        if spec and type(spec.loader).__name__ == "SourceFileLoader":
            execute = spec.loader.exec_module

            def execute_and_adapt(module: "Any") -> None:
                execute(module)
                if name in self._awaited:
                    self._awaited.pop(name)(module)

            spec.loader.exec_module = execute_and_adapt
        return spec


def _add_pytest_plugin(config: "Any") -> None:
    # PYTEST_PLUGINS would break any pytest that is started with another PYTHONPATH.
    if hasattr(config, "default_plugins"):
        config.default_plugins = (*config.default_plugins, __name__ + ".pytest_plugin")


def _watch_unittest(unittest: "Any") -> None:
    if hasattr(unittest, "BaseTestSuite"):
        from . import unittest_hooks

        unittest_hooks.install(unittest)
