"""A task's body: do the jobs that the daemon gives, and then claim and run the attempt, if the task has one."""

import asyncio
import secrets

import aiohttp
import msgspec
from msgspec.structs import replace

from ledgerd.auth.remote import Remote
from ledgerd.cluster import leftovers
from ledgerd.cluster.daemon_client import UNREACHABLE, DaemonClient, WorkerConnection, beat_interval_s
from ledgerd.cluster.messages import (
    PROTOCOL,
    TAKEN,
    Assignment,
    Claim,
    Introduction,
    JobReport,
    NextStep,
    WorkerJob,
)
from ledgerd.cluster.worker_jobs import Machine
from ledgerd.config import load_config
from ledgerd.environments.programs import ProgramProblem
from ledgerd.errors import BadInput, Problem, Refusal
from ledgerd.home import Home
from ledgerd.registry import installed
from ledgerd.run.attempts.execution import Execution, ExecutionResult
from ledgerd_contracts import Cause, Evidence, Failure, Mode
from ledgerd_contracts.codes import Reason

CLAIM_PATIENCE_S = 10
RESULT_PATIENCE_S = 3600
CONNECT_TIMEOUT_S = 10
SILENCE_S = 7200  # Longer than the gateway waits for any provider.


def _joined() -> Remote:
    if (remote := Remote.joined()) is None:
        raise BadInput("This worker has joined no daemon. Run `trialctl join CODE` with its TRIALCTL_HOME.")
    return remote


def _session(remote: Remote) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, sock_read=SILENCE_S)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=remote.tls_context()), timeout=timeout)


async def work(attempt_id: str, ticket: str, name: str, address: str) -> None:
    """Raises whatever makes this worker unfit."""
    remote, home = _joined(), Home.from_environment()
    machine = Machine(home, load_config(home), installed())
    leftovers.register(home)
    await leftovers.clear_those_of_the_dead(home, machine.config, machine.registry)
    nonce = secrets.token_hex(16)  # Made here, so that a task that Dask runs again has another.
    introduction = Introduction(PROTOCOL, leftovers.process_id(), name[:200], address[:200])
    async with _session(remote) as http:
        offer = DaemonClient(http, remote, f"offers/{ticket}", nonce)
        attempt = DaemonClient(http, remote, f"attempts/{attempt_id}", nonce)
        try:
            while not (step := await offer.insist("next", introduction, NextStep, CLAIM_PATIENCE_S)).may_claim:
                if step.job:
                    await _do(offer, machine, step.job, step)
            assignment = await attempt.insist("claim", Claim(ticket), Assignment, CLAIM_PATIENCE_S)
        except Refusal as refusal:
            if refusal.code == TAKEN:
                return
            raise
        await _run_attempt(attempt, machine, assignment)


async def _do(client: DaemonClient, machine: Machine, job: WorkerJob, step: NextStep) -> None:
    """Ends the job as soon as the daemon no longer waits for it."""

    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(beat_interval_s(step.lease_s))
            await asyncio.wait_for(client.insist("heartbeat", None, bool, step.lease_s), 2 * step.lease_s)

    async def do_and_report() -> None:
        report = await machine.do(client, job)
        if problem := _too_large(report, step.max_result_bytes):
            report = JobReport(error=problem)
        await client.insist("report", report, bool, step.lease_s)

    tasks = [asyncio.create_task(each) for each in (do_and_report(), keep_beating())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    # A heartbeat can cross the report and be refused. The daemon's next answer says how things stand.
    for task in done:
        try:
            task.result()
        except Refusal as refusal:
            if refusal.code != TAKEN:
                raise


async def _run_attempt(client: DaemonClient, machine: Machine, assignment: Assignment) -> None:
    connection = WorkerConnection(client, assignment.lease_s, machine.registry.dialects_of(assignment.provider_api))
    beating = asyncio.create_task(connection.keep_beating())
    try:
        arm = await asyncio.to_thread(machine.arm, assignment)
        environment = await machine.environment(assignment, arm.host.mode is Mode.AGENT, assignment.sandbox)
        start = await machine.start(client, assignment, environment)
        executed = await Execution(connection, environment, arm, start).run()
    except (Problem, ProgramProblem, OSError, *UNREACHABLE) as problem:
        executed = ExecutionResult(
            Evidence(failure=Failure(Cause.LAUNCH_FAILED, f"on its worker, {problem}")),
            setup_failed=getattr(problem, "code", None) == Reason.SETUP_FAILED,
        )
    if too_large := _too_large(executed, assignment.max_result_bytes):
        executed = replace(executed, archive=b"", stream=b"", ended_by=Failure(Cause.INTERNAL_ERROR, too_large))
    try:
        await client.insist("result", executed, bool, RESULT_PATIENCE_S)
    finally:
        beating.cancel()


def _too_large(result: object, max_bytes: int | None) -> str:
    if max_bytes is None or (size := len(msgspec.json.encode(result))) <= max_bytes:
        return ""
    return (
        f"its result has {size / 2**20:.1f} MB, and the daemon takes {max_bytes / 2**20:g} MB from a worker. "
        "Raise `upload_mb` under [server] in ledgerd.toml"
    )
