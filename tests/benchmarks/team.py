"""50 clients poll a shared daemon over TLS while it has 500 attempts in flight at a slow scripted provider.

Usage, from the project's root: python -m tests.benchmarks.team
"""

import asyncio
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

from ledgerd.auth.request_signatures import signature_headers
from tests.benchmarks.measuring import peak_kb
from tests.support.provider import Provider
from tests.support.site import Site
from tests.support.wire import Caller

CLIENTS, STUDIES, CONCURRENCY = 50, 10, 50
ANSWER_S, MEASURED_S, POLL_S = 5, 30, 0.2  # `watch` polls as often.


async def poll(url, caller, plan, times):
    target, offset_s = f"/v1/plans/{plan}", caller.health["signing_time_s"] - caller.seen_at
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=caller.context)) as http:
        end = time.monotonic() + MEASURED_S
        while (began := time.monotonic()) < end:
            headers = signature_headers(
                caller.key, "GET", target, b"", caller.health["signing_tag"], int(began + offset_s)
            )
            async with http.get(url + target, headers=headers, raise_for_status=True) as response:
                status = await response.json()
            times.append((time.monotonic() - began, status["units"].get("PREPARED", 0)))
            await asyncio.sleep(POLL_S)


async def poll_all(url, callers, plans):
    times = []
    await asyncio.gather(*(poll(url, each, plans[number % STUDIES], times) for number, each in enumerate(callers)))
    return times


def measure(site, provider):
    site.share()
    callers = [Caller(site.laptop(f"client {number}", "auditor")) for number in range(CLIENTS)]
    provider.replies({"text": "yes", "delay_s": ANSWER_S})
    provider.hold_after = 0
    options = ("--max-usd", 10, "--concurrency", CONCURRENCY, "--detach")
    plans = [
        site.json("submit", site.study(f"study{number}", cases=500), *options)["plan"] for number in range(STUDIES)
    ]
    provider.wait_for(STUDIES * CONCURRENCY)
    provider.release()
    times, in_flight = zip(*asyncio.run(poll_all(site.url, callers, plans)), strict=True)
    p95_ms, memory_mb = 1000 * statistics.quantiles(times, n=20)[-1], peak_kb(site.daemon.pid) / 1024
    print(f"{len(times):,} status requests from {CLIENTS} keys; {len(provider.seen):,} model requests")
    print(f"attempts in flight: {STUDIES * statistics.median(in_flight):.0f} at the median")
    print(f"status: median {1000 * statistics.median(times):.0f} ms, 95th percentile {p95_ms:.0f} ms (target 200)")
    print(f"daemon: {memory_mb:.0f} MB at its peak (target 500)")
    return p95_ms < 200 and memory_mb < 500


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory() as scratch:
        site = Site(Path(scratch), provider := Provider())
        try:
            return measure(site, provider)
        finally:
            site.kill_daemon()


if __name__ == "__main__":
    sys.exit(not main())
