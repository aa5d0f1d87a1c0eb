"""Starts each arm's MCP servers, hooks and plugins as an attempt would, against the scripted provider. It is free.

They are the study's code, so this needs an authorization.
"""

import asyncio
import json
import os
import re
import secrets
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from ledgerd.core.state import PlanState
from ledgerd.environments.instance import EnvironmentInstance
from ledgerd.environments.programs import operators_path
from ledgerd.environments.selection import NO_SANDBOX, RunEnvironment
from ledgerd.plans.arms import Arm
from ledgerd.plans.trial import Trial
from ledgerd.registry import described
from ledgerd.run.attempts.feature_uses import UNSEEN, FeatureCheck
from ledgerd.run.attempts.host_context import HostContext, agent_files_at, instance_spec
from ledgerd.run.probe import record_findings, stops_a_run
from ledgerd.run.services import Obstacle, Services
from ledgerd.scripted.provider import ScriptedProvider
from ledgerd.scripted.script import Rule, Script
from ledgerd.workspaces.start import StartingState, StartingStates
from ledgerd_contracts import Evidence, Feature, FeatureUse, Use
from ledgerd_contracts.codes import Reason
from ledgerd_contracts.views import WARNING, Finding

SESSION_TIMEOUT_S = 180
LOGGING_S = 1.5  # A CLI writes why a server failed a moment after it goes on without it.
_FAULTS = (Use.STUCK, Use.BROKEN, Use.TIMED_OUT, Use.FAILED)
_WORKS = {Use.OFFERED: "it reached the model", Use.RAN: "it ran", Use.LOADED: "it loaded"}
_NO_NETWORK = re.compile(
    r"npm |ENOTCACHED|EAI_AGAIN|ENOTFOUND|resolv|dns error|[Nn]etwork|offline|Failed to (fetch|down)"
)
_NOT_FOUND = re.compile(r"""[ ']([\w.+-]+)'?: (?:command not found|not found)|not found in \$PATH: "([\w.+-]+)""")
_DOWNLOADS = "It may need the network: install it in [setup], or list the hosts under `network`."


async def probe_features(
    services: Services, environment: RunEnvironment, plan: PlanState, trial: Trial, starts: StartingStates
) -> list[Finding]:
    """In the first case's workspace."""
    findings = []
    for arm, text in trial.arms_to_probe():
        findings += await probe_arm(environment, arm, starts.at(0, arm.treatment), known_faults(text.features))
    return record_features(services, plan, environment.name, findings)


def known_faults(features: Sequence[Feature]) -> list[str]:
    """`plan` has warned of these."""
    return [each.label for each in features if each.problem]


def record_features(services: Services, plan: PlanState, sandbox: str, findings: Sequence[Finding]) -> list[Finding]:
    """Gives them without any key."""
    scrubber = services.gateway.scrubber
    clean = [msgspec.structs.replace(each, detail=scrubber.error_text(each.detail)) for each in findings]
    if clean and sandbox != NO_SANDBOX:
        record_findings(services, plan, sandbox, clean)
    return clean


def obstacle_among(findings: Sequence[Finding]) -> Obstacle | None:
    failed = _sentences([*filter(stops_a_run, findings)])
    return (Reason.FEATURE_BROKEN, " ".join(failed)) if failed else None


def warnings_among(findings: Sequence[Finding]) -> list[str]:
    return [f"{each} The run goes on." for each in _sentences([each for each in findings if each.code == WARNING])]


def _sentences(findings: Sequence[Finding]) -> list[str]:
    arms = defaultdict(list)
    for each in findings:
        arms[f"{each.name}: {each.detail.rstrip('.')}. {each.fix or ''}".strip()].append(each.kind)
    return [f"In {' and '.join(names)}, {text}" for text, names in arms.items()]


async def probe_arm(
    environment: RunEnvironment, arm: Arm, start: StartingState, skipped: Sequence[str]
) -> list[Finding]:
    if arm.setup.contained:
        return []
    setup = replace(arm.with_files(await asyncio.to_thread(agent_files_at, start)), uses_login=False)
    features = [each for each in arm.host.features(setup) if not (each.problem or each.inert or each.label in skipped)]
    if not features:
        return []
    check, asked = FeatureCheck(features, arm.design.features), asyncio.Event()

    def see(path: str, headers: object, body: object) -> None:
        check.see(body)
        asked.set()

    # It never answers, so no hook can hold the session up once the model has been shown its tools.
    provider = ScriptedProvider(Script([Rule(delay_s=SESSION_TIMEOUT_S)]), see)
    spec, token = start.with_setup(instance_spec(arm)), f"probe-{secrets.token_hex(16)}"
    try:
        async with EnvironmentInstance(environment, spec, provider.handle, token) as instance:
            await start.lay_out(instance)
            host, context = arm.host(setup), HostContext(None, instance)
            reported, trouble = list(await host.try_features(context)), None
            if not any(each.use is Use.STUCK for each in reported):
                session = asyncio.create_task(host.run("Say ok.", context))
                await _until_first_request(session, asked, instance, any(each.kind == "mcp" for each in features))
                evidence = await asyncio.wait_for(session, SESSION_TIMEOUT_S)
                # Its hooks were tried one by one, and the session's end may have cut one off.
                reported += (each for each in evidence.features if not each.feature.startswith("hook "))
                if not asked.is_set():
                    trouble = evidence.failure.detail if evidence.failure else evidence.final_text or "it ended"
            refused = sorted({each.host for each in instance.contacts if each.outcome != "reached"})
    except Exception as error:
        return [Finding(arm.design.name, "its files", False, f"they could not be tried: {described(error)}", WARNING)]
    uses = check.uses(reported)
    found = [
        _finding(arm, each, uses, asked.is_set(), refused) for each in {each.label: each for each in features}.values()
    ]
    if trouble and not any(map(stops_a_run, found)):
        detail = f"`{arm.host.name}` sent no request with this arm's files ({trouble.strip()[:500]})"
        found.append(Finding(arm.design.name, "its files", False, detail))
    return found


async def _until_first_request(
    session: asyncio.Task[Evidence], asked: asyncio.Event, instance: EnvironmentInstance, has_servers: bool
) -> None:
    waiting = asyncio.create_task(asked.wait())
    await asyncio.wait([session, waiting], timeout=SESSION_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    await asyncio.wait([session], timeout=LOGGING_S * has_servers)
    if instance.process:
        instance.process.end()


def _finding(arm: Arm, feature: Feature, uses: Sequence[FeatureUse], asked: bool, refused: Sequence[str]) -> Finding:
    own = {each.use: each for each in uses if each.feature == feature.label}
    fault = next((own[use] for use in _FAULTS if use in own), None)
    if not fault and asked and feature.kind in UNSEEN and Use.OFFERED not in own:
        fault = FeatureUse(feature.label, Use.BROKEN, detail=UNSEEN[feature.kind])
    if fault is None:
        works = next((words for use, words in _WORKS.items() if use in own), "no fault was found")
        return Finding(arm.design.name, feature.label, True, works)
    stops = fault.use is Use.STUCK or (fault.use is not Use.FAILED and feature.label in arm.design.features)
    fix = _advice(fault.detail, refused if feature.kind == "mcp" else ())
    return Finding(
        arm.design.name, feature.label, False, " ".join(fault.detail.split()), None if stops else WARNING, fix
    )


def _advice(cause: str, refused_hosts: Sequence[str]) -> str | None:
    """For what works on the user's own machine, and not in the sandbox."""
    if lacking := _NOT_FOUND.search(cause):
        found = shutil.which(lacking[1] or lacking[2], path=os.pathsep.join(operators_path()))
        if found is None:
            return "Install it in [setup], or on this machine."
        folder = json.dumps(str(Path(found).resolve().parent))
        return (
            f'The sandbox does not see {found}. Install it in [setup], or write environment = "tools" under [host], '
            f"and in ledgerd.toml: environments.tools = {{ mounts = [{folder}], path = [{folder}] }}"
        )
    if "Permission denied" in cause:
        return "Make its script executable with chmod +x."
    if re.search(r"No module named|Cannot find module|can't open file", cause):
        return (
            "Install a package in [setup]. Place a file of your own with `files`: `agent_files` leaves out the "
            "project's source, of which each case has its own version."
        )
    if refused_hosts:
        return f"It asked for {', '.join(refused_hosts)}, which it could not reach. See `network`."
    return _DOWNLOADS if _NO_NETWORK.search(cause) else None
