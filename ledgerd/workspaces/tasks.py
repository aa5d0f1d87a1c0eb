"""The container of a task: preparing it for the agent or the verifier, and handing artifacts from one to the other."""

import asyncio
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from ledgerd.config import Toolchain
from ledgerd.environments.instance import EnvironmentInstance, InstanceSpec
from ledgerd.event_loop import now_s
from ledgerd_contracts import Output, Program
from ledgerd_contracts.environments import Entry, Instance
from ledgerd_contracts.tasks import Artifact, Healthcheck, Phase

MAX_CHANGED_BYTES = 768 * 2**20
MAX_CHANGED_ENTRIES = 200_000
ARTIFACTS = "/logs/artifacts"  # A separate verifier always gets this one.
REWARDS = "logs/verifier"
_LOG_FOLDERS = ("logs/agent", "logs/verifier", "logs/artifacts")
_SKILL_FOLDERS = (".claude/skills", ".agents/skills")  # Between them, where each of the CLIs looks.
_HOSTS = "etc/hosts"
_OPEN_TO_ALL = (0o777, 0, 0, 0)
FRESH_REWARDS = (Entry(REWARDS, "absent"), Entry(REWARDS, "folder", status=_OPEN_TO_ALL))
# Harbor runs all that a task gives it through bash, so a script without a first line is bash's too.
_SHELL = 'exec 2>&1; command -v bash > /dev/null && exec bash -c "$0"; exec /bin/sh -c "$0"'


def below_root(instance: Instance, path: str) -> str:
    """A stored path, or one that a task names, as the environment takes it in "system"."""
    return posixpath.normpath(posixpath.join(instance.path("workspace"), path)).strip("/")


def put_back(instance: Instance, changes: Sequence[Entry]) -> None:
    instance.put("system", (each._replace(path=below_root(instance, each.path)) for each in changes))


def spec_for(phase: Phase, spec: InstanceSpec) -> InstanceSpec:
    toolchain = spec.toolchain.over(Toolchain(variables=dict(phase.variables)))
    return replace(spec, toolchain=toolchain, user=phase.user, entrypoint=True)


async def run_shell(instance: EnvironmentInstance, command: str, timeout_s: float | None) -> Output:
    return await instance.execute(Program(["/bin/sh", "-c", _SHELL, command]), timeout_s)


async def prepare(
    instance: EnvironmentInstance, phase: Phase, skills: str | None = None, files: Sequence[Entry] = ()
) -> None:
    """`files` go into the working folder. Raises OSError."""
    await instance.put("system", [Entry(each, "folder", status=_OPEN_TO_ALL) for each in _LOG_FOLDERS])
    # An ENTRYPOINT may have pointed names at its own servers, which a proxy would look for elsewhere.
    hosts = (await instance.read("system", [_HOSTS])).get(_HOSTS, b"").decode(errors="replace")
    rows = (line.partition("#")[0].split()[1:] for line in hosts.split("\n") if line.startswith("127."))
    instance.own_names = ["0.0.0.0", *(name for names in rows for name in names if name != "localhost")]
    if skills:
        await asyncio.to_thread(_copy_skills, instance.backend, skills)
    await asyncio.to_thread(put_back, instance.backend, files)
    if phase.healthcheck:
        await _wait_until_healthy(instance, phase.healthcheck)


async def _wait_until_healthy(instance: EnvironmentInstance, check: Healthcheck) -> None:
    counts_from_s, failures = now_s() + check.start_period_s, 0
    while True:
        counts = now_s() >= counts_from_s
        if (output := await run_shell(instance, check.command, check.timeout_s)).exit_code == 0:
            return
        if (failures := failures + counts) >= max(1, check.retries):
            raise OSError(f"the task's healthcheck failed {failures} times in a row: {output.text[-500:]}")
        await asyncio.sleep(check.interval_s if counts else check.start_interval_s)


def _copy_skills(instance: Instance, folder: str) -> None:
    """Into the working folder, since an agent in a trial reads no settings of its user's. An arm's own come later."""
    source = below_root(instance, folder)
    found = [each for each in _tree(instance, source) if each.path != source]
    for target in _SKILL_FOLDERS:
        put_back(instance, [each._replace(path=target + each.path[len(source) :]) for each in found])


def take_artifacts(instance: Instance, artifacts: Iterable[Artifact]) -> list[Entry]:
    """As a verifier's container takes them: a folder replaces what is there, and no link leads out. Raises OSError."""
    entries = []
    for artifact in (Artifact(ARTIFACTS), *artifacts):
        source = below_root(instance, artifact.source)
        found = [each for each in _tree(instance, source, artifact.exclude) if _stays_inside(each, source)]
        if found and found[0].kind == "folder":
            entries.append(Entry(f"/{source}", "absent"))
        entries += [each._replace(path=f"/{each.path}", status=_for_any_user(each)) for each in found]
    return entries


def _tree(instance: Instance, source: str, exclude: Sequence[str] = ()) -> Iterator[Entry]:
    """The path itself and all below it, or nothing."""
    walked = instance.walk("system", source) if source else ()
    found = {path: stamp for path, stamp in walked if not _is_excluded(path[len(source) + 1 :], exclude)}
    if len(found) > MAX_CHANGED_ENTRIES or sum(each.size for each in found.values()) > MAX_CHANGED_BYTES:
        raise OSError(f"/{source} has more than {MAX_CHANGED_BYTES >> 20} MB or {MAX_CHANGED_ENTRIES:,} files")
    taken = instance.take("system", filter(None, [source, *found]))
    return (each for each in taken if each.kind != "absent")


def _is_excluded(path: str, patterns: Sequence[str]) -> bool:
    """As by tar's --exclude: a pattern may fit any run of a path's names."""
    names = [".", *path.split("/")]
    runs = ("/".join(names[start:end]) for end in range(2, len(names) + 1) for start in range(end))
    return bool(patterns) and any(fnmatchcase(run, each.rstrip("/")) for run in runs for each in patterns)


def _stays_inside(entry: Entry, source: str) -> bool:
    """Or the verifier would read its own expected answer as the agent's."""
    target = posixpath.normpath(posixpath.join("/", posixpath.dirname(entry.path), entry.link))
    climbs_later = ".." in entry.link.split("/")[entry.link.split("/").count("..") :]
    return entry.kind != "link" or (
        f"{target}/".startswith(f"/{source}/") and entry.path != source and not climbs_later
    )


def _for_any_user(entry: Entry) -> tuple[int, int, int, int] | None:
    """The verifier's image has other users, and must get no set-id program from the agent."""
    mode = 0o777 if entry.kind == "folder" else 0o755 if entry.executable else 0o644
    return entry.status and (mode, 0, 0, entry.status[3])
