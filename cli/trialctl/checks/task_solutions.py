"""Runs a container task's solution in the agent's place, and records what it did as an attempt's work is recorded."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ledgerd.config import Toolchain
from ledgerd.environments.instance import EnvironmentInstance, InstanceSpec
from ledgerd.environments.selection import RunEnvironment
from ledgerd.workspaces import tasks
from ledgerd.workspaces.changes import entries_in
from ledgerd.workspaces.containers import ContainerSnapshot
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.tasks import Phase

SCRIPT = "solve.sh"
USUAL_TIMEOUT_S = 600
SHOWN_LINES = 6
_STARTS_A_SERVER = re.compile(
    r"(?m)^[^#\n]*(\bnohup\b|\bservice \S+ (re)?start|\bsystemctl\b|/etc/init\.d/|daemon|(?<!&)&[ \t]*$|^\s*nginx\b)"
)


@dataclass(frozen=True)
class Solved:
    changes: list[Entry]
    hosts: list[str]  # Those that it reached.
    remarks: list[str]  # What may explain a failure.


async def solve(
    environment: RunEnvironment,
    start: StartingState,
    agent: Phase,
    files: Sequence[Entry],
    variables: Mapping[str, str],
) -> Solved:
    """With the network that the task asks for. Raises OSError or TooLarge."""
    toolchain = Toolchain(variables={"DEBIAN_FRONTEND": "noninteractive", **variables})
    spec = start.with_setup(InstanceSpec(toolchain=toolchain, limits=start.limits))
    spec = replace(spec, allowlist=start.allowlist(agent))
    placed = [
        each._replace(path=f"solution/{each.path}", executable=each.executable or each.path == SCRIPT) for each in files
    ]
    async with EnvironmentInstance(environment, spec) as instance:
        await start.lay_out(instance)
        before = await asyncio.to_thread(ContainerSnapshot, instance.backend)
        await instance.put("system", placed)
        output = await tasks.run_shell(instance, f"/solution/{SCRIPT}", agent.timeout_s or USUAL_TIMEOUT_S)
        changes, contacts = await asyncio.to_thread(before.compare), instance.contacts
    remarks = [
        f"Its solution did not reach {each.host}: {each.detail}." for each in contacts if each.outcome != "reached"
    ]
    if output.exit_code != 0:
        how = "ran out of time" if output.exit_code is None else f"exited with {output.exit_code}"
        end = " | ".join(output.text.strip().split("\n")[-SHOWN_LINES:])[-600:]
        remarks.append(f"Its {SCRIPT} {how}: {end}")
    script = b"".join(each.data for each in files if each.path == SCRIPT and isinstance(each.data, bytes))
    if b"\r\n" in script:
        remarks.append(f"Its {SCRIPT} has Windows line ends, which bash cannot run.")
    if _STARTS_A_SERVER.search(script.decode(errors="replace")):
        remarks.append("Its solution seems to leave a server running. Tests get the agent's files, not its processes.")
    return Solved(
        entries_in(changes.archive), sorted({each.host for each in contacts if each.outcome == "reached"}), remarks
    )
