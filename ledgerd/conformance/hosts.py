"""What every host must do, whatever the provider does."""

import secrets
from collections import Counter
from typing import Literal

import msgspec

from ledgerd.conformance.checks import DUMMY_KEY, Check
from ledgerd.conformance.host_harness import PATIENCE_S, HostHarness, Scenario
from ledgerd.conformance.side_effects import BLOCKING_S, SideEffects
from ledgerd.errors import BadInput, Refusal
from ledgerd.registry import Registry
from ledgerd.run.probe import shell_step
from ledgerd.scripted.script import Fault, Rule
from ledgerd_contracts import HostClass, Mode
from ledgerd_contracts.codes import Reason, State

PROMISES = {
    "nothing-before-prepared": "importing and freezing reach no address and start no program",
    "through-the-gateway": "its answer is the provider's, and it reaches nothing else",
    "no-hidden-retries": "a request that failed is not made again",
    "timeout": "it returns once its time is up, and never blocks the daemon",
    "cancellation": "it ends when its task is cancelled",
    "cut-stream": "an answer that was cut off is no answer",
    "no-key-in-evidence": "its evidence holds no provider's key",
}
STALL_S = 60


async def check_host(host: HostClass, registry: Registry, side_effects: SideEffects) -> list[Check]:
    harness = HostHarness(host, registry, side_effects)
    side_effects.package = host.__module__.partition(".")[0]
    side_effects.sandboxes = {each.__module__ for each in registry.sandboxes.classes.values()}
    side_effects.allowed_port = await harness.start()
    try:
        problems = await _problems(host, harness, side_effects)
    except BadInput as error:
        if deed := side_effects.first_deed(in_attempt=False):
            return [Check("host", "nothing-before-prepared", "failed", deed)]
        outcome: Literal["skipped", "failed"] = "skipped" if error.code == "program_missing" else "failed"
        return [Check("host", "example", outcome, f"it cannot run with its `example_options`: {error}")]
    except Refusal as error:
        outcome = "skipped" if error.code == Reason.SANDBOX_UNAVAILABLE else "failed"
        return [Check("host", "example", outcome, str(error))]
    return [
        Check("host", name, "not-applicable", "it asks no model")
        if name not in problems
        else Check("host", name, "failed" if problems[name] else "ok", problems[name] or promise)
        for name, promise in PROMISES.items()
    ]


async def _problems(host: HostClass, harness: HostHarness, side_effects: SideEffects) -> dict[str, str | None]:
    password = f"swordfish-{secrets.token_hex(4)}"
    scenes = [await harness.play(harness.freeze(), Rule(text=password))]
    problems = {"through-the-gateway": _not_the_providers_answer(scenes[0], host, password)}
    stall = Rule(delay_s=STALL_S)
    if host.mode is not Mode.STUB:
        for fault in (Fault.BAD_REQUEST, Fault.SERVER_ERROR, Fault.KEY_REJECTED, Fault.CUT_STREAM):
            scenes.append(await harness.play(harness.freeze(), Rule(text=password, fault=fault)))
        problems["no-hidden-retries"] = next(filter(None, (_retried(each, host) for each in scenes[1:])), None)
        problems["cut-stream"] = _took_a_cut_for_an_answer(scenes[-1], host)
        problems["cancellation"] = _lingered(
            await harness.play(harness.freeze(), stall, cancels=True), "it was cancelled"
        )
    options = msgspec.convert(host.example_options, host.options_type)
    runs_commands = host.mode is Mode.AGENT and host.probe_options(options) is not None
    endless = Rule(steps=[shell_step(host, f"sleep {STALL_S}")]) if runs_commands else stall
    scenes.append(await harness.play(harness.freeze(timeout_s=5), endless))
    blocked = f"it kept the daemon's event loop for over {BLOCKING_S} s" if side_effects.blocked_the_loop else None
    problems["timeout"] = blocked or _lingered(scenes[-1], "its time was up")
    problems["through-the-gateway"] = side_effects.first_deed(in_attempt=True) or problems["through-the-gateway"]
    problems["nothing-before-prepared"] = side_effects.first_deed(in_attempt=False)
    given = msgspec.json.encode([each for scenario in scenes for each in scenario.observations], enc_hook=repr)
    problems["no-key-in-evidence"] = "it holds the key from the environment" if DUMMY_KEY.encode() in given else None
    return problems


def _not_the_providers_answer(scenario: Scenario, host: HostClass, password: str) -> str | None:
    for each in scenario.observations:
        if each.evidence is None or each.evidence.failure:
            return f"it failed on a plain answer: {each.evidence.failure if each.evidence else each.error}"
        if host.mode is not Mode.STUB and password not in each.evidence.final_text:
            return f"its final text is {each.evidence.final_text[:100]!r}, and the provider said {password!r}"
    causes = {attempt.cause for attempt in scenario.plan.attempts if attempt.cause}
    return f"the daemon failed its attempt as {causes.pop()}" if causes else None


def _retried(scenario: Scenario, host: HostClass) -> str | None:
    # A CLI may meet a 400, which is free and logged, by asking once more and then with fewer features.
    # After any other failure the gateway lets nothing through.
    repeated = max(Counter(scenario.requests).values(), default=0) > (2 if host.mode is Mode.AGENT else 1)
    return (
        "it asked again after a failure"
        if repeated or any(each.asked_after_failure for each in scenario.observations)
        else None
    )


def _took_a_cut_for_an_answer(scenario: Scenario, host: HostClass) -> str | None:
    if scenario.plan.latest[0].state is not State.RESULT_UNKNOWN:
        return "its attempt was not RESULT_UNKNOWN"
    # An agent's program is ended by the daemon, and may never learn why.
    silent = host.mode is Mode.MODEL and not all(
        each.evidence and each.evidence.failure for each in scenario.observations
    )
    return "its evidence does not carry the answer's `failure`" if silent else None


def _lingered(scenario: Scenario, when: str) -> str | None:
    return (
        f"it was still running {PATIENCE_S} s after {when}"
        if any(each.lingered for each in scenario.observations)
        else None
    )
