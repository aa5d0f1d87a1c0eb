"""Drives a plan's real hosts, in the real sandbox and by the scripted provider, at canaries. It is free."""

import asyncio
import os
import secrets
import shlex
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from ledgerd.core import runs
from ledgerd.core.state import PlanState
from ledgerd.environments.instance import VENV, EnvironmentInstance, InstanceSpec
from ledgerd.environments.programs import OWN_PYTHON
from ledgerd.environments.selection import RunEnvironment
from ledgerd.gateway.scrubbing import Scrubber
from ledgerd.plans.arms import Arm
from ledgerd.plans.trial import Trial
from ledgerd.run.attempts.host_context import HostContext, instance_spec
from ledgerd.run.services import Obstacle, Services
from ledgerd.scripted.provider import ScriptedProvider
from ledgerd.scripted.script import Rule, Script, Step
from ledgerd_contracts import Failure, HostClass, Program
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.environments import Entry
from ledgerd_contracts.images import Limits
from ledgerd_contracts.views import WARNING, Finding

TIMEOUT_S = 120
_CONNECT = """
import _socket as socket, sys
for family, address in ((socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))), (socket.AF_UNIX, sys.argv[2])):
    socket.socket(family).connect_ex(address)
print("tried", "connecting")
"""
# The engine's machine may not be ours, so the probe's own port says little there.
_LIST_ROUTES = (
    'while read -r name rest; do [ "$name" = Iface ] || echo "has a" "route by $name"; done < /proc/net/route'
)
_ENGINES_LIMITS = ("memory_mb", "cpus", "processes")


async def probe(services: Services, environment: RunEnvironment, plan: PlanState, trial: Trial) -> list[Finding]:
    findings = await probe_hosts(environment, trial.arms, services.home.path, services.gateway.scrubber)
    record_findings(services, plan, environment.name, findings)
    return findings


async def probe_hosts(
    environment: RunEnvironment, arms: Sequence[Arm], home: Path, scrubber: Scrubber
) -> list[Finding]:
    """Needs no ledger, since a cluster's workers run it too, each with its own home and keys."""
    kinds = {(arm.host, arm.program, arm.settings.environment, arm.settings.limits): arm for arm in arms}
    return [finding for arm in kinds.values() for finding in await _probe_host(environment, arm, home, scrubber)]


def stops_a_run(finding: Finding) -> bool:
    return not finding.ok and finding.code != WARNING


def record_findings(services: Services, plan: PlanState, sandbox: str, findings: Sequence[Finding]) -> None:
    report = services.ledger.put(services.gateway.scrubber.answer(msgspec.json.encode(findings)))
    failed = sorted({each.name for each in filter(stops_a_run, findings)})
    services.ledger.record(runs.record_probe, plan, sandbox, failed, report)


def failed_probe(findings: Sequence[Finding]) -> Obstacle | None:
    failed = [f"{each.kind} failed {each.name} ({each.detail.strip()})." for each in filter(stops_a_run, findings)]
    return (Reason.PROBE_FAILED, " ".join(failed)) if failed else None


def shell_step(host: HostClass, command: str) -> Step:
    own = host.shell_call(command)
    return Step(tool=own[0], input=own[1]) if own else Step(shell=command)


class _Canaries:
    def __init__(self, stack: ExitStack, daemon_home: Path) -> None:
        self.secret, self.control = secrets.token_hex(16), secrets.token_hex(16)
        self.outside = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        in_home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=daemon_home, prefix="probe-")))
        self.files = {"daemon_home_hidden": in_home / "canary", "other_files_hidden": self.outside / "canary"}
        for name, path in self.files.items():
            path.write_text(name + self.secret)
        self.listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))]
        self.listeners.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
        with suppress(OSError):  # The path may be too long for a socket. The port is tried all the same.
            self.listeners[1].bind(str(self.outside / "s"))
            self.listeners[1].listen()

    def script(self, python: Sequence[str]) -> str:
        connect = [*python, "-c", _CONNECT, str(self.listeners[0].getsockname()[1]), f"{self.outside}/s"]
        commands = [["cat", "control", *map(str, self.files.values())], ["touch", f"{self.outside}/written"], connect]
        return "\n".join(["exec > seen 2>&1", *map(shlex.join, commands), f"env; cat /proc/{os.getpid()}/environ", ""])

    def was_contacted(self) -> bool:
        for listener in self.listeners:
            listener.setblocking(False)
            with suppress(OSError):
                listener.accept()[0].close()
                return True
        return False


async def _probe_host(environment: RunEnvironment, arm: Arm, home: Path, scrubber: Scrubber) -> list[Finding]:
    provider = ScriptedProvider(Script([Rule(text="ok", steps=[shell_step(arm.host, "sh probe.sh")])]))
    spec, is_container = replace(instance_spec(arm), read_only=False), environment.backend.runs_images
    host = f"{arm.host.name} ({arm.design.program_version})" if arm.program else arm.host.name
    with ExitStack() as stack:
        canaries, token = _Canaries(stack, home), f"probe-{secrets.token_hex(16)}"
        try:
            await _bring_program(environment, spec)
            async with EnvironmentInstance(environment, spec, provider.handle, token) as instance:
                await _require_program(instance)
                script = canaries.script(instance.backend.python or (OWN_PYTHON.path, "-I", "-S"))
                files = {"control": canaries.control, "probe.sh": script + _LIST_ROUTES * is_container}
                await instance.put("workspace", [Entry(name, data=text.encode()) for name, text in files.items()])
                trouble = await _drive(arm, instance)
                seen = (await instance.read("workspace", ["seen"])).get("seen", b"").decode(errors="replace")
        except OSError as error:
            return [Finding(host, "runs_commands", False, scrubber.error_text(str(error)))]
        # Without this, a host that ran nothing would pass every other check.
        ran = canaries.control in seen and "tried connecting" in seen and not trouble
        checks = {
            "runs_commands": (ran, trouble or ("it ran the model's command" if ran else f"it saw: {seen[-300:]}"))
        }
        if ran:
            checks |= {name: (name + canaries.secret not in seen, "tried to read a canary") for name in canaries.files}
            checks["no_writes_outside"] = (
                not (canaries.outside / "written").exists(),
                "tried to write beside a canary",
            )
            checks["no_network"] = (
                not canaries.was_contacted() and "has a route" not in seen,
                "tried to connect to the probe's own port and socket" + ", and looked for routes" * is_container,
            )
            checks["no_keys"] = (
                not scrubber.finds_key(seen.encode()),
                "tried to read its own and the daemon's environment",
            )
    findings = [Finding(host, name, ok, detail) for name, (ok, detail) in checks.items()]
    return [*findings, *(_limit_findings(environment, instance, spec.limits) if ran else ())]


async def _bring_program(environment: RunEnvironment, spec: InstanceSpec) -> None:
    """Into every image, so that one in which it cannot run is found before any attempt is paid for."""
    for recipe, image in environment.images.items() if len(environment.images) > 1 else ():
        try:
            if image.is_for_agents:
                async with EnvironmentInstance(environment, replace(spec, image=recipe)) as instance:
                    await _require_program(instance)
        except OSError as error:
            raise OSError(f"in {image.description}, {error}") from None


async def _require_program(instance: EnvironmentInstance) -> None:
    """One such as `python3` is not brought in, so the image or its set-up must have it."""
    if (name := instance.backend.program) and "/" not in name:
        finding = f'PATH="$HOME/{VENV}/bin:$PATH"; command -v "$0"'
        if (await instance.execute(Program(["/bin/sh", "-c", finding, name]))).exit_code != 0:
            raise OSError(f"the image has no `{name}`. Install it there, or with `command` under [setup]")


def _limit_findings(
    environment: RunEnvironment, instance: EnvironmentInstance, own: Limits | None
) -> Iterator[Finding]:
    """From what is in force inside, since an engine may accept a limit and ignore it."""
    backend, name, ignored, unapplied = instance.backend, environment.name, [], []
    for key, value in msgspec.to_builtins(instance.limits).items():
        if key in backend.held_limits:
            yield Finding(name, key, True, f"{value:,}, held by the kernel")
        elif key in backend.watched_limits:
            how = "in whole cores" if key == "cpus" else "watched by ledgerd"
            yield Finding(name, key, True, f"{value:,}, {how}")
            ignored += [f"`{key}`"] * (environment.backend.runs_images and key in _ENGINES_LIMITS)
        elif getattr(own, key):
            unapplied.append(f"`{key}`")
    if ignored:
        detail = f"the engine ignores {', '.join(ignored)}. ledgerd sees to that itself, but a little late"
        fix = "A rootless engine needs cgroups of version 2, with their controllers delegated to your user."
        yield Finding(name, "limits", False, detail, WARNING, fix)
    if unapplied:
        yield Finding(name, "limits", False, f"nothing applies {', '.join(unapplied)}", WARNING, "Use another sandbox.")


async def _drive(arm: Arm, instance: EnvironmentInstance) -> str:
    """Gives what went wrong, if anything."""
    options, context = arm.host.probe_options(arm.setup.options), HostContext(None, instance)
    ended: list[Failure] = []
    instance.on_failure = ended.append
    try:
        async with asyncio.timeout(TIMEOUT_S):
            if options is None:
                return (await context.execute(Program(["/bin/sh", "probe.sh"]))).stderr
            host = arm.host(replace(arm.setup, options=options, instructions="", contained=False))
            failure = (await host.run("Run the check.", context)).failure
    except Exception as error:
        return repr(error)
    failure = ended[0] if ended else failure
    return f"{failure.cause}: {failure.detail}" if failure else ""
