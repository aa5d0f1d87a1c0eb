"""`chat` against llama.cpp's server and a real model, with nothing scripted. `make test-model-server` runs it."""

import json
import subprocess

import httpx2
import pytest

from tests.support.manual import ROOT
from tests.support.ports import reserved_port
from tests.support.site import KEY, PRICES
from tests.support.waiting import wait_until

INSTALLED = ROOT / ".cache/llama.cpp"
HOST = 'plugin = "chat"\nprovider = "llama"\nmodel = "my-model"\nmax_output_tokens = 60\ntemperature = 0'
ARMS = '[arms.control]\ninstructions = "Answer briefly."\n[arms.candidate]\ninstructions = "Answer in one sentence."'
CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome"}
CASES = [
    {"id": country, "prompt": f"What is the capital of {country}?", "expected": city}
    for country, city in CAPITALS.items()
]


@pytest.fixture(scope="module")
def port():
    with reserved_port() as reserved:
        yield reserved


@pytest.fixture(scope="module")
def address(tmp_path_factory, port):
    home = tmp_path_factory.mktemp("llama")
    command = [INSTALLED / "server/bin/llama-server", "--model", INSTALLED / "model.gguf", "--alias", "my-model"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY, "--offline", "--metrics"]
    command += ["--ctx-size", "1024", "--parallel", "1", "--threads", "2"]
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, env={"HOME": str(home)}, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or "server is listening" in (home / "log").read_text())
            assert server.poll() is None, (home / "log").read_text()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def study_at(site, address, api="openai", host=HOST, cases=CASES):
    base_url = address + "/v1" * (api == "openai")
    site.configure(local=f'[providers.llama]\napi = "{api}"\nbase_url = "{base_url}"\nkey_env = "LOCAL_KEY"\n{PRICES}')
    study = site.study(top="edition = 2", host=host, arms=ARMS)
    settings = (study / "study.toml").read_text().replace("cases.csv", "cases.json")
    return site.write(study, {"study.toml": settings, "cases.json": json.dumps(cases)})


def counted(address):
    """The tokens that the server itself says that it has read afresh, and written."""
    text = httpx2.get(f"{address}/metrics", headers={"Authorization": f"Bearer {KEY}"}, trust_env=False).text
    figures = dict(line.split() for line in text.splitlines() if not line.startswith("#"))
    return [int(figures[f"llamacpp:{name}_total"]) for name in ("prompt_tokens", "tokens_predicted")]


@pytest.mark.parametrize("stream", ["true", "false"])
@pytest.mark.parametrize(
    ("provider_api", "api"), [("openai", "chat-completions"), ("openai", "responses"), ("anthropic", "messages")]
)
def test_its_answers_are_graded_and_the_log_has_the_tokens_that_it_counted(site, address, provider_api, api, stream):
    study, before = study_at(site, address, provider_api, f'{HOST}\napi = "{api}"\nstream = {stream}'), counted(address)
    assert site.json("submit", study, "--max-usd", 1, "--concurrency", 1)["units"] == {"SUCCEEDED": 6}
    assert [arm["passed"] for arm in site.json("report", study)["arms"].values()] == [3, 3]
    used = [each["usage"] for each in site.bodies("SETTLEMENT")]
    logged = [sum(each[name] for each in used) for name in ("input_uncached", "output")]
    assert logged == [now - then for now, then in zip(counted(address), before, strict=True)]
    assert any(each.get("cache_read") for each in used)
    assert site.json("verify")["ok"]
    assert site.files_holding(KEY) == []


def test_an_answer_keeps_to_its_schema(site, address):
    city = f'{{ type = "string", enum = {json.dumps(list(CAPITALS.values()))} }}'
    schema = f'{{ type = "object", properties.city = {city}, required = ["city"], additionalProperties = false }}'
    site.run("submit", study_at(site, address, host=f"{HOST}\nanswer_schema = {schema}"), "--max-usd", 1)
    assert json.loads(site.evidence("France/control/1")["final_text"]) == {"city": "Paris"}


def test_its_limits_get_their_causes(site, address):
    cases = [
        {"id": "long", "prompt": "word " * 3000, "expected": "a"},
        {"id": "story", "prompt": "Write a very long story about a dragon.", "expected": "a"},
    ]
    study = study_at(site, address, host=HOST.replace("= 60", "= 5"), cases=cases)
    assert site.json("submit", study, "--max-usd", 1)["held_microusd"] == 0
    assert [site.causes()[f"{case}/control/1"] for case in ("long", "story")] == ["context_limit", "output_limit"]


def test_a_low_cap_and_a_wrong_key_each_stop_the_run_which_then_goes_on(site, address):
    least = site.json("plan", study := study_at(site, address))["forecast"]["least_cap_microusd"]
    status = site.json("submit", study, "--max-usd", least / 10**6, code=3)
    assert (status["stop_reason"], 0 < status["charged_microusd"] <= least) == ("spending_cap", True)
    site.env["LOCAL_KEY"] = "sk-wrong-0123456789abcdef"
    assert site.json("submit", study, "--max-usd", 1, code=3)["stop_reason"] == "key_rejected"
    site.env["LOCAL_KEY"] = KEY
    assert site.json("submit", study)["units"] == {"SUCCEEDED": 6}
