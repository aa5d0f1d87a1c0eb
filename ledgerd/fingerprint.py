"""What a daemon takes from where it starts, so that a client can tell when its own differs."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from ledgerd import __version__
from ledgerd.config import Config
from ledgerd.environments.package_settings import package_variables
from ledgerd_contracts.hooks import PLUGIN_GROUP

_CHOOSING_AN_ENGINE = ("DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINERS_CONF")


def _plugin_files() -> Iterator[tuple[str, int]]:
    """Others' plugins and when their code last changed, without running any of it."""
    for entry_point in entry_points(group=PLUGIN_GROUP):
        if (top := entry_point.module.partition(".")[0]) != "ledgerd_plugins":
            changed_ns = 0
            with suppress(OSError, ValueError, ImportError):
                spec = find_spec(top)
                folders = spec.submodule_search_locations or [] if spec else []
                files = [file for each in folders for file in Path(each).rglob("*.py")] or [
                    Path((spec and spec.origin) or "")
                ]
                changed_ns = max(file.stat().st_mtime_ns for file in files)
            yield entry_point.value, changed_ns


def surroundings(config: Config) -> dict[str, str]:
    """Digests, by the name under which users know each part."""
    parts = {"version": __version__, "ledgerd.toml": repr(config), "PATH": os.environ.get("PATH", "")}
    parts["set of plugins"] = repr(sorted(_plugin_files()))
    parts["proxy or package index"] = repr(package_variables())
    parts["container engine"] = repr([os.environ.get(each) for each in _CHOOSING_AN_ENGINE])
    for name, provider in config.providers.items():
        parts[provider.key_env or f"the key of provider {name}"] = provider.read_key() or ""
        choosing = cloud.variables if (cloud := provider.cloud) else ()
        parts |= {each: os.environ.get(each, "").strip() for each in (*provider.secret_variables, *choosing)}
    return {name: hashlib.sha256(os.fsencode(value)).hexdigest() for name, value in parts.items()}
