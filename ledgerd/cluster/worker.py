"""A task's body: claim the attempt, run it, and post its result to the daemon."""

import asyncio
import dataclasses
import secrets
from functools import cache

import aiohttp
from msgspec.structs import replace

from ledgerd.auth.remote import Remote
from ledgerd.cluster.daemon_client import UNREACHABLE, DaemonClient, WorkerConnection
from ledgerd.cluster.leases import TAKEN
from ledgerd.cluster.messages import Assignment, Claim, Piece
from ledgerd.config import Config, Policy, Provider, load_config
from ledgerd.environments.locks import locked
from ledgerd.environments.programs import ProgramProblem
from ledgerd.environments.selection import RunEnvironment, confined, unconfined
from ledgerd.errors import BadInput, Problem, Refusal
from ledgerd.home import Home
from ledgerd.plans.arms import Arm, resolve_arm
from ledgerd.registry import Registry, installed
from ledgerd.repositories.cache import remove_unused, unpack
from ledgerd.run.attempts.execution import Execution, ExecutionResult
from ledgerd.study.trees import require_placeable
from ledgerd.workspaces.setup.building import Builder
from ledgerd.workspaces.setup.recipes import Recipes
from ledgerd.workspaces.start import StartingState
from ledgerd_contracts import Cause, Evidence, Failure, Mode, Unavailable
from ledgerd_contracts.codes import Isolation, Reason

CLAIM_PATIENCE_S = 10
PIECE_PATIENCE_S = 60
RESULT_PATIENCE_S = 3600
CONNECT_TIMEOUT_S = 10
SILENCE_S = 7200  # Longer than the gateway waits for any provider.

_tidy_once = cache(remove_unused)


def _joined() -> Remote:
    if (remote := Remote.joined()) is None:
        raise BadInput("This worker has joined no daemon. Run `trialctl join CODE` with its TRIALCTL_HOME.")
    return remote


def _session(remote: Remote) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, sock_read=SILENCE_S)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=remote.tls_context()), timeout=timeout)


async def reach_daemon() -> None:
    async with _session(remote := _joined()) as http:
        await http.get(f"{remote.url}/v1/health")


async def work(attempt_id: str, ticket: str) -> None:
    remote, home = _joined(), Home.from_environment()
    config, registry = load_config(home), installed()
    nonce = secrets.token_hex(16)  # Made here, so that a task that Dask runs again has another.
    async with _session(remote) as http:
        client = DaemonClient(http, remote, attempt_id, nonce)
        try:
            assignment = await client.insist("claim", Claim(ticket), Assignment, CLAIM_PATIENCE_S)
        except Refusal as refusal:
            if refusal.code == TAKEN:
                return
            raise
        connection = WorkerConnection(client, assignment.lease_s, registry.dialects_of(assignment.provider_api))
        beating = asyncio.create_task(connection.keep_beating())
        try:
            arm, environment = await asyncio.to_thread(_resolved, assignment, home, config, registry)
            start = await _start(client, assignment, environment, config)
            executed = await Execution(connection, environment, arm, start).run()
        except (Problem, ProgramProblem, OSError, *UNREACHABLE) as problem:
            executed = ExecutionResult(
                Evidence(failure=Failure(Cause.LAUNCH_FAILED, f"on its worker, {problem}")),
                setup_failed=getattr(problem, "code", None) == Reason.SETUP_FAILED,
            )
        try:
            await client.insist("result", executed, bool, RESULT_PATIENCE_S)
        finally:
            beating.cancel()


def _resolved(assignment: Assignment, home: Home, config: Config, registry: Registry) -> tuple[Arm, RunEnvironment]:
    """With this machine's own programs, environments and sandbox."""
    draft, frozen = assignment.draft, assignment.arm
    require_placeable(draft.trees(), draft.contents)
    (name, overrides), (treatment,) = draft.settings.arms[0], draft.treatments
    gateway = {frozen.provider: Provider(assignment.provider_api, "")} if frozen.provider else {}
    policy = Policy(network=list(map(str, assignment.network.policy)) if assignment.network else None)
    config = replace(config, providers=config.providers | gateway, policy=policy)
    arm = resolve_arm(name, draft.settings, overrides, treatment, True, config, registry, assignment.rules, frozen)
    if arm.network and assignment.network:
        providers = [*assignment.network.providers, *arm.network.providers]
        arm = dataclasses.replace(arm, network=dataclasses.replace(arm.network, providers=providers))
    if arm.design != frozen:
        ours, theirs = (
            f"{each.host} {each.host_version} {each.program_version or ''}" for each in (arm.design, frozen)
        )
        raise Refusal(f"the host is {ours.strip()}, and the plan froze {theirs.strip()}.")
    is_confined = arm.host.mode is Mode.AGENT and assignment.isolation is Isolation.SANDBOX
    environment = confined(home, config, registry, "worker-") if is_confined else unconfined(home, config, "worker-")
    if isinstance(environment, Unavailable):
        raise Refusal(f"there is no sandbox. {environment.fix}.")
    return arm, environment


async def _start(
    client: DaemonClient, assignment: Assignment, environment: RunEnvironment, config: Config
) -> StartingState:
    """A worker fetches each repository once and prepares each image once, and keeps both."""
    draft, loop, git = assignment.draft, asyncio.get_running_loop(), None
    (case,), (treatment,) = draft.cases, draft.treatments
    if assignment.base is None:
        return StartingState(case, treatment, draft.contents)

    await asyncio.to_thread(_tidy_once, environment.cache)

    def fetch(name: str) -> bytes:
        return (
            asyncio.run_coroutine_threadsafe(client.insist("piece", name, Piece, PIECE_PATIENCE_S), loop).result().data
        )

    if assignment.repository:
        async with locked(environment.cache / "setups" / "fetching"):
            git = await asyncio.to_thread(unpack, assignment.repository, fetch, environment.cache)
    recipe = await asyncio.to_thread(
        Recipes.of_study(draft.settings, config, environment.name).at, assignment.base, git
    )
    if (built := await Builder(environment, config, draft.contents).build(recipe)).problem:
        raise Refusal(f"the set-up failed: {built.explained(recipe)}", code=Reason.SETUP_FAILED)
    return StartingState(case, treatment, draft.contents, git, recipe)
