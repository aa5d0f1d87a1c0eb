"""Faults that will not pass stop the run at once, with one cause and one next command."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ledgerd.core.causes import sorted_as
from ledgerd.gateway.faults import http_failure, lasting_fault
from ledgerd_contracts.codes import Blame, Cause, Party, Reason
from tests.support.agents import talker_study
from tests.support.manual import ROOT
from tests.support.site import CHAT, GRADERS

FAULTS = {
    "no-credit": ("no_credit", "credit balance is too low"),
    "401": ("key_rejected", "Incorrect API key"),
    "retired-model": ("model_not_found", "has been retired"),
    "403": ("key_rejected", "HTTP 403"),
    "404": ("model_not_found", "base_url"),
    "407": ("no_way_to_provider", "`proxy` in ledgerd.toml"),
}


@pytest.mark.parametrize(
    ("fault", "top"), [*((each, "edition = 2") for each in FAULTS), ("no-credit", ""), ("401", "strict = true")]
)
def test_units_that_cost_nothing_stay_waiting_and_the_same_command_goes_on(site, provider, fault, top):
    provider.replies({"fault": fault})
    command = ("submit", site.study(cases=20, top=top), "--max-usd", 1)
    said = site.run(*command, code=3).stderr
    assert (FAULTS[fault][1] in said, said.count("trialctl ")) == (True, 1), said
    status = site.json("status", "study")
    assert (status["stop_reason"], status["units"], status["held_microusd"]) == (FAULTS[fault][0], {"REFUSED": 40}, 0)
    assert len(provider.seen) <= 4 * (3 if fault == "404" else 1)  # Only those in flight, with any resends.
    provider.replies({"text": "yes"})
    assert site.json(*command)["units"] == {"SUCCEEDED": 40}
    assert [arm["retried"] for arm in site.json("report", "study")["arms"].values()] == [0, 0]
    assert site.json("verify")["ok"]


def test_stopping_again_and_again_uses_up_no_attempts(site, provider):
    provider.replies({"fault": "no-credit"})
    for _ in range(3):
        assert site.json("submit", site.study(cases=1), "--max-usd", 1, code=3)["stop_reason"] == "no_credit"
    provider.replies({"text": "yes"})
    assert site.json("submit", site.study(cases=1), "--max-usd", 1)["finished"]


@pytest.mark.parametrize("retries", [0, 1])
def test_an_attempt_that_was_paid_for_needs_retries_or_a_recovery(site, provider, sandbox, retries):
    provider.replies({"text": "yes", "times": 1}, {"fault": "no-credit"})
    command = ("submit", talker_study(site, cases=2, top=f"retries = {retries}"), "--max-usd", 9, "--concurrency", 1)
    assert site.json(*command, code=3)["units"] == {"FAILED_KNOWN": 1, "REFUSED": 3}
    provider.replies({"text": "yes"})
    assert site.json(*command, code=0 if retries else 3)["units"]["SUCCEEDED"] == 3 + retries


def test_a_judge_with_no_credit_grades_after_the_top_up(site, provider):
    judge = f'{GRADERS}\n[graders.kind]\nplugin = "judge"\nmodel = "my-model"\nrubric = "Is it kind?"'
    provider.replies({"if_instructions": "Is it kind?", "fault": "no-credit"}, {"text": "yes"})
    command = ("submit", site.study(cases=2, graders=judge), "--max-usd", 1, "--concurrency", 1)
    assert site.json(*command, code=3)["stop_reason"] == "no_credit"
    provider.replies({"if_instructions": "Is it kind?", "text": '{"reason": "", "verdict": "pass"}'}, {"text": "yes"})
    site.run(*command)
    assert [arm["passed"] for arm in site.json("report", "study")["arms"].values()] == [2, 2]
    assert site.json("verify")["ok"]


@pytest.mark.parametrize("fault", ["403", "404"])
def test_one_case_that_is_turned_away_amid_answers_does_not_stop_the_run_and_all_do(site, provider, fault):
    provider.replies({"if_prompt": "question 3?", "fault": fault}, {"text": "yes"})
    status = site.json("submit", site.study(), "--max-usd", 1, code=3)
    assert (status["stop_reason"], status["units"]) == (None, {"SUCCEEDED": 10, "FAILED_KNOWN": 2})
    provider.replies({"text": "yes", "times": 4}, {"fault": fault})
    status = site.json("submit", site.study("later"), "--max-usd", 1, code=3)
    assert (status["stop_reason"], status["units"]) == (FAULTS[fault][0], {"SUCCEEDED": 4, "REFUSED": 8})


def test_retries_do_not_try_every_unit_against_a_setting_that_the_provider_rejects(site, provider):
    provider.replies({"if_instructions": "brief", "fault": "400"}, {"text": "yes"})
    said = site.run("submit", site.study(cases=20, top="edition = 2"), "--max-usd", 1, code=3).stderr
    assert ("rejects every request of one arm" in said, "HTTP 400" in said, said.count("trialctl ")) == (True, True, 1)
    assert len(provider.seen) < 12


def test_an_alias_is_frozen_and_another_model_stops_the_run_at_its_first_answer(site, provider):
    host = CHAT.replace("my-model", "gpt-5.6")
    provider.replies({"text": "yes", "served_as": "gpt-5.6-sol", "times": 4}, {"served_as": "gpt-5.6-terra"})
    planned = site.json("plan", study := site.study(cases=20, top="edition = 2", host=host))
    assert planned["design"]["arms"][0]["aliases"] == [["gpt-5.6", "gpt-5.6-sol"]]
    said = site.run("submit", study, "--max-usd", 1, "--concurrency", 1, code=3).stderr
    assert "asked for gpt-5.6, and gpt-5.6-terra answered" in said
    assert (site.json("status", "study")["units"]["SUCCEEDED"], len(provider.seen)) == (4, 5)
    site.configure(local='served_as."gpt-5.6" = ["gpt-5.6-terra"]')
    assert site.json("submit", study, "--max-usd", 1)["units"] == {"SUCCEEDED": 40}


@contextmanager
def proxy_that_wants_a_login():
    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(407)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://me:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_proxy_that_opens_no_tunnel_costs_nothing(site, provider):
    with proxy_that_wants_a_login() as proxy:
        site.configure(local=f'proxy = "{proxy}"')
        site.home.config.write_text(site.home.config.read_text().replace(provider.address, "https://127.0.0.1:1"))
        said = site.run("submit", site.study(), "--max-usd", 1, code=3).stderr
    assert ("the proxy wants a login" in said, "hunter2" in said) == (True, False)
    status = site.json("status", "study")
    assert (status["units"], status["held_microusd"]) == ({"REFUSED": 12}, 0)


def test_an_ignored_proxy_variable_is_named_when_the_provider_cannot_be_reached(site, provider):
    site.env["HTTPS_PROXY"] = provider.address
    site.home.config.write_text(site.home.config.read_text().replace(provider.address, "https://127.0.0.1:1"))
    said = site.run("submit", site.study(cases=1, host=f"{CHAT}\nresends = 0"), "--max-usd", 1, code=3).stderr
    assert "HTTPS_PROXY is set, which ledgerd does not follow: set the provider's `proxy` in ledgerd.toml" in said


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (429, '{"error": {"code": "insufficient_quota"}}', Reason.NO_CREDIT),
        (500, "litellm.BadRequestError: Your credit balance is too low", Reason.NO_CREDIT),
        (402, "", Reason.NO_CREDIT),
        (400, "You have reached your specified workspace API usage limits.", Reason.NO_CREDIT),
        (404, '{"error": {"type": "not_found_error", "message": "model: claude-2"}}', Reason.MODEL_NOT_FOUND),
        (400, "The model `x-1` does not exist or you do not have access to it.", Reason.MODEL_NOT_FOUND),
        (400, "`temperature` is deprecated for this model.", None),
        (429, "You exceeded your current quota. Please retry in 20s.", None),
        (404, "Item with id 'rs_1' not found.", None),
    ],
)
def test_providers_words_are_told_apart(status, body, reason):
    assert lasting_fault(status, http_failure(status, body.encode())) is reason


def test_the_manual_sorts_every_cause_as_the_code_does():
    words = {Party.AGENT: "The agent's", Party.PROVIDER: "The provider's", Party.LEDGERD: "Ours"}
    rows = [line.split(" | ") for line in (ROOT / "docs/runs.md").read_text().splitlines() if line.count("|") == 5]
    for cause in Cause:
        party, is_retried = sorted_as(cause, request_failed=False)
        [(_, counts_as, retried)] = [
            row[:3] for row in rows if row[0] == f"| {words[party]}" and f"`{cause}`" in row[3]
        ]
        assert (counts_as, retried) == (
            "A fail" if cause.blame is Blame.AGENT else "Missing",
            "Yes" if is_retried else "No",
        )
