"""`why` on a night's worth of long attempts, and how long the daemon keeps others waiting meanwhile."""

import threading
import time

from tests.benchmarks.measuring import CONCURRENCY, Result, cost_of, new_site, serving
from trialctl.daemon.client import Client

ATTEMPTS, TURNS = 600, 50
# No two commands are alike, so that none is classified from memory.
AGENT = f"""
import http.client, json, os, sys, urllib.parse, uuid

connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
messages = [{{"role": "user", "content": sys.stdin.read() + "Instructions. " * 1500}}]
for turn in range({TURNS}):
    body = json.dumps({{"model": "my-model", "messages": messages}})
    connection.request("POST", "/v1/chat/completions", body, {{"Authorization": os.environ["OPENAI_API_KEY"]}})
    connection.getresponse().read()
    name, result = uuid.uuid4().hex, "A line of a file. " * 60
    forms = ("sed -n '1,200p' src/%s.py", "rg -n %s src | head -20", "cd src && python -m pytest -q -k %s 2>&1 | tail")
    args = {{"command": forms[turn % 3] % name}}
    print(json.dumps({{"toolName": "bash", "status": "ok", "args": args, "output": result}}))
    messages += [{{"role": "assistant", "content": "yes"}}, {{"role": "user", "content": name + result}}]
print(json.dumps({{"final_text": "yes"}}))
"""
HOST = 'plugin = "command"\nprovider = "local"\nmodel = "my-model"\ncommand = "python3 -S agent"\noutput = "jsonl"'


class _Forgetful(list):
    def append(self, _):
        """The provider's record of these requests would take gigabytes."""


def why(scratch, provider):
    site = new_site(scratch, "why", provider)
    study = site.study(cases=ATTEMPTS // 2, top='files.agent = "agent"', host=f"{HOST}\nmax_usd_per_attempt = 10")
    seen, provider.seen = provider.seen, _Forgetful()
    with serving(site):
        site.run("submit", site.write(study, {"agent": AGENT}), "--max-usd", 9000, "--concurrency", CONCURRENCY)
    provider.seen = seen
    assert len(site.bodies("REQUEST")) == ATTEMPTS * TURNS
    with serving(site):
        client, waits = Client(site.home), []
        first = []
        asking = threading.Thread(target=lambda: first.append(cost_of(site, "trialctl", "why", study)))
        asking.start()
        while asking.is_alive():
            began = time.monotonic()
            client.health()
            waits.append(time.monotonic() - began)
            time.sleep(0.05)
        again = cost_of(site, "trialctl", "why", study)
    yield Result(f"why, {ATTEMPTS} attempts of {TURNS} turns", first[0].wall_s, 30, "s", "what a report waits for")
    yield Result("why, asked again", again.wall_s, 3, "s", "from the figures that the daemon keeps")
    yield Result("the daemon's slowest answer meanwhile", max(waits), 0.5, "s", f"of {len(waits)}")
