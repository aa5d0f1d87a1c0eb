"""Each vendor's own SDK is the agent, so its requests and its reading of our answers are nobody's guess."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.clouds import AWS_SECRET, TOKEN, sign_up
from tests.support.money import most_committed

AGENT = Path(__file__).with_name("sdk_agent.py").read_text()
CLAUDE, ON_BEDROCK, GEMINI = "claude-sonnet-5-6", "us.anthropic.claude-sonnet-5-6", "gemini-4-neon"
VERTEX = "/v1/projects/my-project/locations/global/publishers"
# The client, its provider and model, where its stream goes, and the listed rates of input, cache reads and output.
ROUTES = {
    "gemini": ("gemini own", "local-gemini", GEMINI, f"/v1beta/models/{GEMINI}:stream", (3, 0.15, 15)),
    "gemini-on-vertex": ("gemini vertex", "vertex", GEMINI, f"{VERTEX}/google/models/{GEMINI}:stream", (3, 0.15, 15)),
    "claude-on-vertex": ("claude vertex", "vertex", CLAUDE, f"{VERTEX}/anthropic/models/{CLAUDE}:stream", (2, 0.1, 10)),
    "messages-to-bedrock": ("claude own", "bedrock", ON_BEDROCK, f"/model/{ON_BEDROCK}/invoke-with", (2.2, 0.11, 11)),
    "invoke": ("claude bedrock", "bedrock", ON_BEDROCK, f"/model/{ON_BEDROCK}/invoke-with", (2.2, 0.11, 11)),
    "converse": ("converse own", "bedrock", ON_BEDROCK, f"/model/{ON_BEDROCK}/converse-stream", (2.2, 0.11, 11)),
}
STEP = {"tool": "weather", "input": {"city": "Zürich"}}


@pytest.mark.parametrize("route", ROUTES)
def test_the_sdk_works_is_charged_the_listed_price_and_cannot_pass_the_cap(site, provider, sandbox, request, route):
    client, seller, model, path, (plain, cached, output) = ROUTES[route]
    if seller != "local-gemini":
        provider = request.getfixturevalue("clouds")
        sign_up(site)
    usage = {"input_uncached": 400, "cache_read": 600, "output": 100}
    provider.replies(
        {"fault": "stream-overloaded", "times": 1},
        {"if_prompt": "I saw"},
        {"steps": [STEP], "text": "yes", "usage": usage},
    )
    host = f'plugin = "command"\ncommand = "{sys.executable} agent {client}"\nprovider = "{seller}"\nmodel = "{model}"'
    host += "\nmax_output_tokens = 100\nmax_usd_per_attempt = 0.5"
    study = site.write(site.study(cases=1, top='edition = 2\nfiles.agent = "agent"', host=host), {"agent": AGENT})
    status = site.json("submit", study, "--max-usd", 1.3, "--concurrency", 1, code=3)

    assert provider.seen, site.evidence("c0/control/1")
    assert "I saw [['weather', {'city': 'Zürich'}], 'yes', 'yes', True]" in json.dumps(
        provider.seen[-1].body, ensure_ascii=False
    )
    assert provider.seen[0].path.startswith(path)
    assert not any("20000" in json.dumps(each.body) for each in provider.seen)  # The output limit that it asked for.
    broken, *answered = site.bodies("SETTLEMENT")
    assert (broken["failed"], {each["ending"] for each in answered}) == (True, {"metered"})
    assert [each["charged_microusd"] for each in answered[:3]] == [round(400 * plain + 600 * cached + 100 * output)] * 3
    assert (status["stop_reason"], status["requests"]) == ("spending_cap", len(provider.seen))
    assert 0 < status["charged_microusd"] < most_committed(site) <= 1_300_000
    assert site.json("verify")["ok"]
    assert site.files_holding(AWS_SECRET) == site.files_holding(TOKEN) == []
