"""Runs a recipe's set-up, unless its image is there already."""

import asyncio
import fcntl
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from ledgerd.config import Config, Toolchain
from ledgerd.environments.instance import VENV, EnvironmentInstance, InstanceSpec
from ledgerd.environments.package_settings import PackageSettings, package_settings
from ledgerd.environments.selection import RunEnvironment
from ledgerd.gateway.scrubbing import Scrubber
from ledgerd.study.trees import entries_of
from ledgerd.text.terminal import quoted
from ledgerd.workspaces.checkout import check_out
from ledgerd.workspaces.setup.recipes import Recipe
from ledgerd.workspaces.start import deletions
from ledgerd_contracts import Program

KEPT_LINES = 400
SHOWN_LINES = 30
LOCK_POLL_S = 0.1
# Downloads that are of no use without the network, and that every attempt would have to copy.
_DOWNLOADS = (".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".npm/_cacache", ".npm/_logs")
_QUIET = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "NPM_CONFIG_FUND": "false", "NPM_CONFIG_AUDIT": "false", "CI": "1"}
# A submodule's link to its repository would dangle, since the set-up's .git is not kept.
_UNLINK_SUBMODULES = """git ls-files -sz | xargs -0 sh -c 'for row; do
case $row in 160000*) find "./${row#*\t}" -name .git -prune -exec rm -rf {} + ;; esac; done' sh || :"""


@dataclass(frozen=True)
class Built:
    problem: str  # Empty if the image is there.
    output: str
    cached: bool = False
    duration_ms: int = 0

    def explained(self, recipe: Recipe) -> str:
        where = f" at commit {recipe.commit[:12]}" if recipe.commit else ""
        what = f"`{recipe.setup.command.strip()}`" if recipe.setup else "The checkout"
        end = "\n".join(line[:500] for line in self.output.split("\n")[-SHOWN_LINES:])
        return f"{what}{where} {self.problem}." + (f" Its output ends:\n{quoted(end)}" if end.strip() else "")


class Builder:
    def __init__(self, environment: RunEnvironment, config: Config, contents: Mapping[str, bytes]) -> None:
        self._environment, self._contents = environment, contents
        self._key_variables = {name for each in config.providers.values() for name in each.secret_variables}
        self._scrubber = Scrubber(secret for each in config.providers.values() for secret in each.secrets())

    async def build(self, recipe: Recipe) -> Built:
        began, record = time.monotonic(), self._environment.cache / "setups" / recipe.image
        try:
            async with locked(record):
                if self._environment.backend.has(recipe.image):
                    return Built("", record.read_text(), cached=True)
                settings = package_settings(self._key_variables, self._scrubber.finds_key)
                problem, output = await self._run(recipe, settings)
                output = self._scrubber.answer(settings.without_secrets(output).encode()).decode()
                record.write_text(output)
        except OSError as error:
            problem, output = f"could not run: {error}", ""
        return Built(problem, output, duration_ms=round((time.monotonic() - began) * 1000))

    async def _run(self, recipe: Recipe, settings: PackageSettings) -> tuple[str, str]:
        toolchain = recipe.toolchain.over(Toolchain(settings.paths, [], _QUIET | settings.variables))
        has_venv, is_online = recipe.python is not None, recipe.setup is not None
        spec = InstanceSpec(toolchain=toolchain, has_venv=has_venv, network=is_online)
        async with EnvironmentInstance(self._environment, spec) as instance:
            if recipe.git and recipe.commit:
                await check_out(instance, recipe.git, recipe.commit)
            else:
                await instance.put("workspace", entries_of(recipe.base.workspace, self._contents))
            problem, output = await _set_up(instance, recipe, settings.home_files)
            if not problem:
                await _clean_up(instance, recipe, settings)
                await instance.backend.save(recipe.image)
        return problem, output


async def _set_up(instance: EnvironmentInstance, recipe: Recipe, home_files: Mapping[str, bytes]) -> tuple[str, str]:
    steps = []
    if recipe.python:
        # With nothing to install, the environment only gives the machine's Python the name `python`.
        options = [] if recipe.setup else ["--without-pip", "--system-site-packages"]
        steps.append([recipe.python.path, "-I", "-m", "venv", *options, f"{instance.place.home}/{VENV}"])
    if recipe.setup:
        # One line means what it means when typed. Several are a script, which must not go on past a failure.
        steps.append(["bash", "-ec" if "\n" in recipe.setup.command.strip() else "-c", recipe.setup.command])
    timeout_s, said = recipe.setup.timeout_s if recipe.setup else None, ""
    for argv in steps:
        program = Program(["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *argv], home_files=home_files)
        output = await instance.execute(program, timeout_s)
        said = "\n".join([*(line.data.decode(errors="replace") for line in output.lines[-KEPT_LINES:]), output.stderr])
        if output.exit_code is None:
            return f"was ended: it ran for more than its `timeout_s` of {timeout_s:g}, or printed without end", said
        if output.exit_code:
            is_venv = recipe.python is not None and argv is steps[0]
            return "got no virtual environment" if is_venv else f"exited with {output.exit_code}", said.strip()
    return "", said.strip()


async def _clean_up(instance: EnvironmentInstance, recipe: Recipe, settings: PackageSettings) -> None:
    await instance.put("home", deletions([*settings.home_files, *_DOWNLOADS]))
    if recipe.git is None or recipe.commit is None:
        # Each case brings its own files, so only what the set-up added stays.
        await instance.put("workspace", deletions([*recipe.base.workspace, ".git"]))
    elif recipe.setup:
        await instance.script(_UNLINK_SUBMODULES)
        # It had the network, and may have fetched later commits or installed hooks.
        await check_out(instance, recipe.git, recipe.commit, files_too=False)


@asynccontextmanager
async def locked(file: Path) -> AsyncIterator[None]:
    """Against other runs, and a `check` on the same machine."""
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with file.open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(LOCK_POLL_S)
        os.utime(file)
        yield
