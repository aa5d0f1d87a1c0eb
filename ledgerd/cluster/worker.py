"""A task's body: claim the attempt, run it, and post its result to the daemon."""

import asyncio
import secrets
from functools import cache

import aiohttp
from msgspec.structs import replace

from ledgerd.cluster.leases import TAKEN
from ledgerd.cluster.link import UNREACHABLE, Link
from ledgerd.cluster.messages import Assignment, Claim, Piece
from ledgerd.cluster.worker_line import WorkerLine
from ledgerd.config import Config, Provider, load_config
from ledgerd.errors import BadInput, Problem, Refusal
from ledgerd.home import Home
from ledgerd.programs import ProgramProblem
from ledgerd.registry import Registry
from ledgerd.remote import Remote
from ledgerd.repositories.cache import remove_unused, unpack
from ledgerd.run.agents.layout import Start
from ledgerd.run.agents.premises import Premises, confined, unconfined
from ledgerd.run.errand import Errand, Haul
from ledgerd.run.setup.building import Builder, locked
from ledgerd.run.setup.recipes import Recipes
from ledgerd.study.arms import Arm, resolve_arm
from ledgerd.study.trees import require_placeable
from ledgerd_contracts import Cause, Evidence, Failure, Mode, Unavailable
from ledgerd_contracts.codes import Isolation, Reason

CLAIM_PATIENCE_S = 10
PIECE_PATIENCE_S = 60
RESULT_PATIENCE_S = 3600
CONNECT_TIMEOUT_S = 10
SILENCE_S = 7200  # Longer than the gateway waits for any provider.

_registry = cache(Registry)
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
    config, registry = load_config(home), _registry()
    nonce = secrets.token_hex(16)  # Made here, so that a task that Dask runs again has another.
    async with _session(remote) as http:
        link = Link(http, remote, attempt_id, nonce)
        try:
            assignment = await link.insist("claim", Claim(ticket), Assignment, CLAIM_PATIENCE_S)
        except Refusal as refusal:
            if refusal.code == TAKEN:
                return
            raise
        line = WorkerLine(link, assignment.lease_s)
        beating = asyncio.create_task(line.keep_beating())
        try:
            arm, premises = await asyncio.to_thread(_equipped, assignment, home, config, registry)
            start = await _start(link, assignment, premises, config)
            haul = await Errand(line, premises, arm, start, bytes).run()
        except (Problem, ProgramProblem, OSError, *UNREACHABLE) as problem:
            haul = Haul(
                Evidence(failure=Failure(Cause.LAUNCH_FAILED, f"on its worker, {problem}")),
                setup_failed=getattr(problem, "code", None) == Reason.SETUP_FAILED,
            )
        try:
            await link.insist("result", haul, bool, RESULT_PATIENCE_S)
        finally:
            beating.cancel()


def _equipped(assignment: Assignment, home: Home, config: Config, registry: Registry) -> tuple[Arm, Premises]:
    """With this machine's own programs, environments and sandbox."""
    draft, frozen = assignment.draft, assignment.arm
    require_placeable(draft.trees(), draft.contents)
    (name, overrides), (treatment,) = draft.settings.arms[0], draft.treatments
    gateway = {frozen.provider: Provider(assignment.provider_api, "")} if frozen.provider else {}
    config = replace(config, providers=config.providers | gateway)
    arm = resolve_arm(name, draft.settings, overrides, treatment, True, config, registry)
    if arm.design != frozen:
        ours, theirs = (
            f"{each.host} {each.host_version} {each.program_version or ''}" for each in (arm.design, frozen)
        )
        raise Refusal(f"the host is {ours.strip()}, and the plan froze {theirs.strip()}.")
    is_confined = arm.host.mode is Mode.AGENT and assignment.isolation is Isolation.SANDBOX
    premises = confined(home, config, registry, "worker-") if is_confined else unconfined(home, config, "worker-")
    if isinstance(premises, Unavailable):
        raise Refusal(f"there is no sandbox. {premises.fix}.")
    return arm, premises


async def _start(link: Link, assignment: Assignment, premises: Premises, config: Config) -> Start:
    """A worker fetches each repository once and prepares each image once, and keeps both."""
    draft, loop, git = assignment.draft, asyncio.get_running_loop(), None
    (case,), (treatment,) = draft.cases, draft.treatments
    if assignment.base is None:
        return Start(case, treatment, draft.contents)

    await asyncio.to_thread(_tidy_once, premises.cache)

    def fetch(name: str) -> bytes:
        return asyncio.run_coroutine_threadsafe(link.insist("piece", name, Piece, PIECE_PATIENCE_S), loop).result().data

    if assignment.repository:
        async with locked(premises.cache / "setups" / "fetching"):
            git = await asyncio.to_thread(unpack, assignment.repository, fetch, premises.cache)
    recipe = await asyncio.to_thread(Recipes.of_study(draft.settings, config, premises.name).at, assignment.base, git)
    if (built := await Builder(premises, config, draft.contents).build(recipe)).problem:
        raise Refusal(f"the set-up failed: {built.explained(recipe)}", code=Reason.SETUP_FAILED)
    return Start(case, treatment, draft.contents, git, recipe)
