"""The delay that the gateway adds to a streamed answer's first byte, as an agent in the sandbox sees it."""

import os
import statistics
import subprocess
import time

from tests.benchmarks.measuring import Result, new_site, serving

REQUESTS = 60
# curl's own clock, from its start to the first byte.
AGENT = f"""for number in $(seq {REQUESTS}); do
  curl -sfN -o /dev/null -w '%{{time_starttransfer}}\\n' "$OPENAI_BASE_URL/chat/completions" \\
    -H "Authorization: Bearer $OPENAI_API_KEY" \\
    -d '{{"model": "my-model", "stream": true, "messages": [{{"role": "user", "content": "hello"}}]}}' || exit 1
done
"""


def _median_ms(text):
    assert len(text.split()) >= REQUESTS, text
    return 1000 * statistics.median(map(float, text.split()))


def _fsync_ms(folder):
    times = []
    with (folder / "fsync").open("wb", buffering=0) as file:
        for _ in range(REQUESTS):
            file.write(bytes(4096))
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def gateway(scratch, provider):
    site = new_site(scratch, "gateway", provider)
    with serving(site):
        site.run("submit", site.agent_study(AGENT), "--max-usd", 1, "--concurrency", 1)
        through = _median_ms("\n".join(site.evidence(f"one/{arm}/1")["final_text"] for arm in ("control", "candidate")))
    variables = site.env | {"OPENAI_BASE_URL": f"{provider.address}/v1", "OPENAI_API_KEY": "dummy"}
    direct = _median_ms(subprocess.check_output(["sh", "-c", AGENT], env=variables, text=True))
    fsync = _fsync_ms(site.home.path)
    basis = f"5 ms above two fsyncs of {fsync:.2f} ms; directly it took {direct:.2f} ms"
    yield Result("delay added to the first byte", through - direct, 5 + 2 * fsync, "ms", basis)
