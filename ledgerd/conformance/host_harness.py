"""A real ledger, gateway and scheduler around one host, with the scripted provider behind them."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.cluster.executor import ClusterExecutors
from ledgerd.cluster.placement import Cluster
from ledgerd.config import Config, ModelPrices, Provider
from ledgerd.conformance.side_effects import SideEffects
from ledgerd.core import governance, keys
from ledgerd.core.envelope import sign_command, to_base64
from ledgerd.core.state import PlanState
from ledgerd.gateway.fair_queue import FairQueue
from ledgerd.gateway.gateway import Gateway
from ledgerd.home import Home, private_folder
from ledgerd.log.ledger import crash, now_ms, open_ledger
from ledgerd.plans.freezing import freeze
from ledgerd.plans.trial import resolve
from ledgerd.registry import Registry, described
from ledgerd.run.attempts.execution import checked_evidence
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.scripted.provider import ScriptedProvider
from ledgerd.scripted.script import Rule, Script
from ledgerd.study.draft import Draft, Settings, Treatment
from ledgerd.study.settings import AnalysisSection
from ledgerd.text.refusals import refusal
from ledgerd_contracts import Attempt, Case, Cause, Evidence, Failure, HostClass
from ledgerd_contracts.codes import Isolation, Reason
from ledgerd_contracts.commands import Authorization
from ledgerd_contracts.views import RunOrder

MODEL = "conformance-model"
PATIENCE_S = 10
A_DAY_MS = 86_400_000


@dataclass
class Observation:
    """Of one attempt, as the host itself gave it, before the daemon corrects or scrubs anything."""

    evidence: Evidence | None = None
    error: str = ""
    asked_after_failure: bool = False
    lingered: bool = False


class _ObservedContext:
    """Passes calls on to the real context, and notes the first failure."""

    def __init__(self, context: Attempt, observation: Observation) -> None:
        self._context, self._observation, self._has_failed = context, observation, False

    async def ask(self, request: Any) -> Any:
        self._observation.asked_after_failure |= self._has_failed
        answer = await self._context.ask(request)
        self._has_failed |= answer.failure is not None
        return answer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


@dataclass
class Scenario:
    plan: PlanState
    cancels: bool = False  # The host's task, once the provider has a request.
    observations: list[Observation] = field(default_factory=list)
    requests: list[bytes] = field(default_factory=list)


class HostHarness:
    def __init__(self, host: HostClass, registry: Registry, side_effects: SideEffects) -> None:
        self._side_effects = side_effects
        self._host, self._registry, self._key = host, registry, Ed25519PrivateKey.generate()
        self._provider = ScriptedProvider(Script(), self._see_request)
        self._scenario: Scenario | None = None
        self._round = 0

    async def start(self) -> int:
        """Gives the provider's port."""
        address, prices = await self._provider.start(), {MODEL: ModelPrices(1, 1)}
        providers = {
            "openai": Provider("openai", f"{address}/v1", "OPENAI_API_KEY", prices=prices, timeout_s=4),
            "anthropic": Provider("anthropic", address, "ANTHROPIC_API_KEY", prices=prices, timeout_s=4),
            "gemini": Provider("gemini", address, "GEMINI_API_KEY", prices=prices, timeout_s=4),
        }
        home, config = Home(private_folder(Home.from_environment().path)), Config(providers=providers)
        ledger = open_ledger(home)
        ledger.record(keys.enrol_owner, to_base64(self._key.public_key().public_bytes_raw()))
        self._registry.hosts.classes[self._host.name] = self._watched()
        self.services = Services(home, config, self._registry, ledger, Gateway(ledger, config), FairQueue(None))
        self._runs = Runs(self.services, crash, ClusterExecutors(self.services, Cluster(self.services)))
        return int(address.rpartition(":")[2])

    def freeze(self, **limits: object) -> PlanState:
        """Raises BadInput."""
        self._round += 1
        host = {"plugin": self._host.name, "model": MODEL, "max_usd_per_attempt": 10, "resends": 0, "timeout_s": 120}
        graders = {"any": {"plugin": "regex", "value": "."}}
        arms: list[tuple[str, dict[str, Any]]] = [("first", {}), ("second", {})]
        table = host | dict(self._host.example_options) | limits
        settings = Settings("conformance", self._round, 1, 0, False, table, arms, graders, AnalysisSection())
        treatments = [Treatment(prompt_template=f"{{{{prompt}}}} This is the {name} time.") for name, _ in arms]
        draft = Draft(settings, [Case("only", {"prompt": "Give the password."})], treatments)
        return freeze(self.services.ledger, resolve(draft, None, self.services.config, self._registry), None, None)

    async def play(self, plan: PlanState, rule: Rule, cancels: bool = False) -> Scenario:
        """Raises Refusal."""
        ledger, self._scenario, self._provider.script = self.services.ledger, Scenario(plan, cancels), Script([rule])
        caps = (now_ms() - A_DAY_MS, now_ms() + A_DAY_MS, 10**8, 2, 400, 200)
        order = Authorization(
            secrets.token_hex(16), ledger.state.origin, plan.digest, plan.design.mode, Isolation.SANDBOX, *caps
        )
        ledger.record(governance.accept_command, sign_command(order, self._key))
        await ledger.durable()
        self._runs.start(plan, RunOrder(concurrency=2))
        while plan.run:
            await self._runs.wait_for_end(plan, PATIENCE_S)
        if not plan.attempts:
            raise refusal(plan.last_stop or Reason.NO_RUN, plan.digest, self._runs.stop_details.get(plan.digest, ""))
        return self._scenario

    def _see_request(self, path: str, headers: Mapping[str, str], body: dict[str, Any]) -> None:
        if self._scenario:
            self._scenario.requests.append(msgspec.json.encode(body))

    def _watched(self) -> HostClass:
        """An agent's CLI is slow to start, so only the first scenario has it probed and runs it in both arms."""
        own_run = self._host.run

        def probe_options(options: Any) -> Any:
            return self._host.probe_options(options) if self._round == 1 else None

        async def run(host: Any, prompt: str, attempt: Any) -> Evidence:
            if self._scenario is None or attempt.connection is None:  # The probe's.
                return await own_run(host, prompt, attempt)
            if self._round > 1 and prompt.endswith("second time."):
                return Evidence()
            self._scenario.observations.append(observation := Observation())
            observed: Any = _ObservedContext(attempt, observation)
            self._side_effects.attempts_running += 1
            try:
                task = asyncio.create_task(own_run(host, prompt, observed))
                return await self._follow(self._scenario, task, attempt.connection.closed, observation)
            finally:
                self._side_effects.attempts_running -= 1

        return type(self._host.__name__, (self._host,), {"run": run, "probe_options": staticmethod(probe_options)})

    async def _follow(
        self, scenario: Scenario, task: asyncio.Task[Evidence], closed: asyncio.Event, observation: Observation
    ) -> Evidence:
        while not (task.done() or closed.is_set() or (scenario.cancels and scenario.requests)):
            await asyncio.wait([task], timeout=0.05)
        if scenario.cancels:
            task.cancel()
        await asyncio.wait([task], timeout=PATIENCE_S)
        observation.lingered = not task.done()
        if task.done() and not task.cancelled():
            try:
                observation.evidence = checked_evidence(task.result())
            except Exception as error:
                observation.error = described(error)
        return observation.evidence or Evidence(failure=Failure(Cause.HOST_ERROR, observation.error))
