"""The daemon's process, from taking the lock to the last commit."""

import asyncio
import logging
import os
import resource
import signal
import sys
from contextlib import AsyncExitStack, suppress

from ledgerd.cluster.placement import Cluster
from ledgerd.config import Config, load_config
from ledgerd.core import governance
from ledgerd.errors import Problem
from ledgerd.gateway.fairness import FairQueue
from ledgerd.gateway.gateway import Gateway
from ledgerd.home import Home
from ledgerd.registry import Registry
from ledgerd.repositories.cache import remove_unused
from ledgerd.run.aftermath import close_interrupted_runs
from ledgerd.run.agents.premises import remove_leftovers
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.server.cosigning import Cosigning
from ledgerd.server.gate import Gate
from ledgerd.server.lifetime import Lifetime
from ledgerd.server.listening import listen
from ledgerd.server.logs import log_as_json
from ledgerd.server.opening import crash, open_ledger
from ledgerd.server.parts import Parts
from ledgerd.server.policy import policy_of, unknown_approvers
from ledgerd.server.tls import check_settings
from ledgerd_contracts.codes import Reason

OPEN_FILES = 16_384


def serve(home: Home, on_demand: bool, address: str | None, lock: int) -> None:
    """The caller holds the home's lock, in that descriptor."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.umask(0o077)
    log_as_json()
    # The usual limit of 256 or 1,024 would turn high concurrency into failed attempts.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    restarting, address = asyncio.run(_serve(home, load_config(home), on_demand, address))
    if restarting:
        # The same process and the same lock, so that neither a supervisor nor a client starts a second daemon.
        os.set_inheritable(lock, True)
        options = ["--lock", str(lock), *["--on-demand"] * on_demand, *(["--listen", address] if address else [])]
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.execv(sys.executable, [sys.executable, "-P", "-m", "ledgerd", "serve", *options])


def _restart_if_able(home: Home, lifetime: Lifetime) -> None:
    try:
        check_settings(home)
    except Problem as problem:
        logging.error("not restarting", extra={"facts": {"cause": str(problem)}})
    else:
        lifetime.ask_to_stop(restart=True)


async def _serve(home: Home, config: Config, on_demand: bool, address: str | None) -> tuple[bool, str | None]:
    ledger = open_ledger(home)
    close_interrupted_runs(ledger)
    ledger.record(governance.set_policy, policy_of(config, is_shared=address is not None))
    await ledger.durable()

    services = Services(home, config, Registry(), ledger, Gateway(ledger, config), FairQueue(config.server.concurrency))
    await remove_leftovers(home, config, services.registry)
    await asyncio.to_thread(remove_unused, home.cache)
    for problem in services.registry.problems:
        logging.warning(problem)
    for name in unknown_approvers(config, ledger.state):
        logging.warning("The policy has a cap for `%s`, and no approver has that name.", name)
    cluster = Cluster(services)
    runs = Runs(services, crash, cluster)
    lifetime = Lifetime(home, config, runs, ledger, on_demand)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, lifetime.ask_to_stop)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _restart_if_able, home, lifetime)
    cosigning = Cosigning(home, ledger, config.witnesses)
    witnessing = asyncio.create_task(cosigning.keep_up())
    parts = Parts(services, runs, lifetime, cosigning, Gate(ledger.state, config.server.requests_per_second), cluster)
    async with AsyncExitStack() as doors:
        for part in (ledger, cluster, services.gateway):
            doors.push_async_callback(part.close)
        address = await listen(doors, parts, address)
        for plan in ledger.state.plans.values():
            if plan.last_stop is Reason.DAEMON_RESTARTED:
                runs.resume(plan)
        facts = {"ledger": ledger.state.origin, "socket": str(home.socket), "url": parts.address and parts.address.url}
        logging.info("serving", extra={"facts": facts})
        await lifetime.wait()
        logging.info("Stopping once the attempts in flight have finished.")
        await runs.drain(Reason.DAEMON_RESTARTED if lifetime.restarting else Reason.DAEMON_STOPPED)
        await ledger.durable()
        witnessing.cancel()
    return lifetime.restarting, address
