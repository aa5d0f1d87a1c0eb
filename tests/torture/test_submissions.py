"""Real submissions with one value changed, which get far deeper into the daemon than generated ones."""

import httpx2
import msgspec
import pytest

from tests.torture.mutation import with_a_value_changed
from trialctl.study.reader import Study


@pytest.mark.parametrize("rounds", [40, pytest.param(1500, marks=[pytest.mark.long, pytest.mark.timeout(900)])])
def test_a_changed_submission_is_taken_or_refused_and_never_a_fault(site, chance, rounds):
    folders = [site.agent_study("echo yes")]
    for template in ("prompt", "tool-world", "review"):
        site.run("init", template, "--template", template)
        folders.append(site.root / template)
    transport, faults = httpx2.HTTPTransport(uds=site.home.socket_address), {}
    with httpx2.Client(transport=transport, base_url="http://ledgerd/v1", timeout=60) as http:
        for folder in folders:
            plan, sound = site.json("freeze", folder)["plan"], msgspec.json.encode(Study(folder).submission(False))
            without_arms, without_prompt = msgspec.json.decode(sound), msgspec.json.decode(sound)
            without_arms["draft"]["settings"]["arms"] = []
            without_prompt["draft"]["cases"][0]["columns"] = {}
            for route in ("/plans?new_plan=true", f"/plans/{plan}/proposals"):
                changed = (with_a_value_changed(sound, chance) for _ in range(rounds))
                for body in (*map(msgspec.json.encode, (without_arms, without_prompt)), *changed):
                    if (answer := http.post(route, content=body)).status_code >= 500:
                        faults[answer.text] = body
    assert list(faults) == [], site.home.log.read_text()[-3000:]
    assert site.json("verify")["ok"]
