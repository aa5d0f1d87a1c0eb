"""The daemon's process, from taking the lock to the last commit."""

import asyncio
import logging
import os
import resource
import signal
from contextlib import suppress

from aiohttp import web

from ledgerd.config import Config, load_config
from ledgerd.core import governance
from ledgerd.gateway.gateway import Gateway
from ledgerd.home import Home
from ledgerd.money import to_microusd
from ledgerd.registry import Registry
from ledgerd.run.aftermath import close_interrupted_runs
from ledgerd.run.agents.premises import remove_leftovers
from ledgerd.run.runs import Runs
from ledgerd.run.services import Services
from ledgerd.server.api import Api
from ledgerd.server.cosigning import Cosigning
from ledgerd.server.lifetime import Lifetime
from ledgerd.server.opening import crash, open_ledger

OPEN_FILES = 16_384


def serve(home: Home, on_demand: bool) -> None:
    """The caller holds the home's lock."""
    os.umask(0o077)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # The usual limit of 256 or 1,024 would turn high concurrency into failed attempts.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    asyncio.run(_serve(home, load_config(home), on_demand))


async def _serve(home: Home, config: Config, on_demand: bool) -> None:
    ledger = open_ledger(home)
    close_interrupted_runs(ledger)
    ledger.record(governance.set_policy, None if config.monthly_usd is None else to_microusd(config.monthly_usd))
    await ledger.durable()

    await remove_leftovers(home)
    services = Services(home, config, Registry(), ledger, Gateway(ledger, config))
    for problem in services.registry.problems:
        logging.warning(problem)
    runs = Runs(services, crash)
    lifetime = Lifetime(home, config, runs, on_demand)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, lifetime.ask_to_stop)
    cosigning = Cosigning(home, ledger, config.witnesses)
    witnessing = asyncio.create_task(cosigning.keep_up())
    server = web.AppRunner(Api(services, runs, lifetime, cosigning).application(), access_log=None, shutdown_timeout=2)
    await server.setup()
    home.socket.unlink(missing_ok=True)
    await web.UnixSite(server, home.socket_address).start()
    logging.info("Serving %s on %s", ledger.state.origin, home.socket)

    await lifetime.wait()
    logging.info("Stopping once the attempts in flight have finished.")
    await runs.drain()
    await ledger.durable()
    witnessing.cancel()
    await server.cleanup()
    await services.gateway.close()
    await ledger.close()
