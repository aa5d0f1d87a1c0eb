import json
import re
from contextlib import closing

import httpx2
import pytest
from msgspec.structs import replace

from ledgerd.errors import BadInput
from ledgerd.log.checking import RuleChecker
from ledgerd.log.store import Reader
from ledgerd.review.outputs import Outputs
from ledgerd.review.packets import Mismatch, require_true_to_evidence, stored_map, stored_packet
from ledgerd.server.routes import ROUTES
from tests.support.reviews import REVIEW, hand_in, packet_of, run_reviewed_study, scripted_rows
from tests.support.site import ARMS
from tests.support.studies import trial_of
from tests.support.wire import Caller

ONE_QUESTION = '[review]\nguide = "Be fair."\nraters = 1\n[review.questions.q]\nask = "Good?"\ntype = "yes-no"\n'


def test_nothing_that_a_rater_can_fetch_has_a_trace_of_the_arm(site, provider):
    site.configure(top="server.requests_per_second = 10000")
    site.share()
    run_reviewed_study(site, provider)
    plan, packet = site.json("status", "study")["plan"], packet_of(site, "-o", "packet.html", "-o", "packet.csv")
    code, rater, other = packet["digest"][:12], site.laptop("first", "rater"), site.laptop("second", "rater")
    rows = scripted_rows(packet)
    hand_in(other, "second", [rows[0] | {"clarity": "unresolved"}, *rows[1:]], study=code)
    assert "handed in labels already" in other.run("review", "open", code, "--rater", "third", code=3).stderr

    fetched, caller, allowed = (
        [(site.root / f"packet.{kind}").read_text() for kind in ("json", "html", "csv")],
        Caller(rater),
        set(),
    )
    link = rater.run("review", "open", code, "--rater", "first").stdout.strip()
    with httpx2.Client(verify=caller.context, follow_redirects=True, trust_env=False) as browser:
        page = browser.get(link)
        assert (page.status_code, browser.get(link).status_code) == (200, 401)
        fetched += [page.text, str(page.headers), link]
        for path in ("budget", "log", f"plans/{plan}", f"plans/{plan}/report", "../../v1/plans"):
            assert browser.get(page.url.join(path)).is_error
    said = hand_in(rater, "first", rows, study=code)
    fetched += [said.stdout, said.stderr]
    for route in ROUTES:
        path = route.path.format(plan=plan, packet=code, attempt=0, path="x", ticket="0" * 32)
        for query in ("?rater=second&in_full=1&study=study", "?adjudication=1&rater=second"):
            response = caller.send(route.method, path + query, b"{}" * (route.method != "GET"))
            fetched.append(response.text)
            allowed |= {route.path} if response.is_success else set()
    assert allowed == {"/v1/health", "/v1/checkpoint", "/v1/me", "/v1/packets/{packet}", "/v1/packets/{packet}/draft"}
    assert caller.send("GET", f"/v1/packets/{code}?adjudication=1").status_code == 403
    assert caller.send("GET", f"/v1/packets/{code}/draft?rater=second").json()["labels"] == []
    assert caller.send("GET", f"/v1/packets/{code[:4]}").is_error
    # Arms, cases, the grader and the expected answer all have -zq in their names.
    traces = rf"-zq|my-model|Scrutinize|strikes you|can prove|{plan[:12]}|microusd|duration|repetition|\\\"severity"
    assert re.findall(traces, "\n".join(fetched)) == []

    arm_map = json.loads(site.blob(site.bodies("PACKET")[0]["map_blob"]))["units"]
    order = [arm_map[each["id"]] for each in packet["outputs"]]
    assert sorted(order) == list(range(24)) != order
    assert "or this key" in hand_in(rater, "somebody else", rows, study=code, code=3).stderr
    assert [each["wider_access"] for each in site.json("report", "study")["review"]["raters"]] == [False, False]


def test_outputs_that_give_their_arm_away_go_to_the_organizer_first(site, provider):
    provider.replies(
        {"if_prompt": "question 0", "if_instructions": "brief", "text": "I was told to BE  brief, so: yes"},
        {"if_prompt": "question 1", "if_instructions": "brief", "fault": "output-limit"},
        {"text": "yes"},
    )
    site.run("submit", site.study(cases=3, graders=f"{ONE_QUESTION}primary = true"), "--max-usd", 1)
    flagged = site.json("review", "packet", "study", "-o", "packet.json", code=3)
    assert flagged["flags"] == [{"unit": "c0/candidate/1", "why": 'quotes its arm: "be brief"'}]
    assert (site.bodies("PACKET"), (site.root / "packet.json").exists()) == ([], False)
    packet = packet_of(site, "--flagged", "omit")
    hand_in(site, "script", [{"id": each["id"], "q": "yes"} for each in packet["outputs"]])
    report = site.json("review", "finalize", "study")
    candidate = report["arms"]["candidate"]
    assert (candidate["passed"], candidate["failed"], candidate["missing_causes"]) == (1, 1, {"not_in_the_packet": 1})
    assert report["comparisons"][0]["estimate_range"] == pytest.approx([-2 / 3, -1 / 3])
    assert "review" in site.json("verify")["passed"]


def test_raters_see_an_agents_changes_and_its_naming_a_file_is_flagged(site, sandbox):
    arms = '[arms.control]\n[arms.candidate]\nfiles = { "HINTS.md" = "hints.md" }'
    study = site.agent_study("echo new > src/old.txt; ls *.md", arms=arms, graders=f"{ONE_QUESTION}primary = true")
    site.run("submit", site.write(study, {"hints.md": "hint"}), "--max-usd", 1)
    assert [each["why"] for each in site.json("review", "packet", "study", code=3)["flags"]] == [
        "names its file HINTS.md"
    ]
    outputs = packet_of(site, "--flagged", "keep")["outputs"]
    patch = (
        "diff --git a/src/old.txt b/src/old.txt\n--- a/src/old.txt\n+++ b/src/old.txt\n@@ -1,1 +1,1 @@\n-old\n+new\n"
    )
    assert [each["changes"] for each in outputs] == [{"src/old.txt": patch}] * 2


def test_a_packet_that_differs_from_the_evidence_is_found_out(site, provider):
    run_reviewed_study(site, provider, cases=1)
    packet_of(site)
    with closing(Reader(site.home.database)) as reader:
        conduct = RuleChecker()
        conduct.read(reader.entries())
        (plan,) = conduct.state.plans.values()
        outputs, packet, arm_map = (
            Outputs(reader, plan),
            stored_packet(reader, plan.review),
            stored_map(reader, plan.review),
        )
        require_true_to_evidence(outputs, plan.review, packet, arm_map)
        swapped = replace(arm_map, units={name: unit ^ 1 for name, unit in arm_map.units.items()})
        with pytest.raises(Mismatch, match="not what the evidence"):
            require_true_to_evidence(outputs, plan.review, packet, swapped)
        with pytest.raises(Mismatch, match="commits to"):
            require_true_to_evidence(outputs, plan.review, replace(packet, guide="Prefer long ones."), arm_map)


def test_unresolved_items_widen_the_interval_by_no_more_than_their_share(site, provider):
    review = ONE_QUESTION + 'each = "findings"\nallow_unresolved = true\nif_empty = "no"\nprimary = true'
    run_reviewed_study(site, provider, cases=1, review=review)
    items = [item for output in packet_of(site)["outputs"] for item in output.get("items", [])]
    hand_in(
        site, "script", [{"id": each["id"], "q": "yes" if "loop" in each["text"] else "unresolved"} for each in items]
    )
    assert site.json("review", "finalize", "study")["comparisons"][0]["estimate_range"] == [0.5, 1]


def test_a_review_waits_for_the_run_to_finish(site, provider):
    provider.replies({"fault": "cut-stream", "times": 1})
    site.run("submit", site.study(cases=2, graders=f"{ONE_QUESTION}primary = true"), "--max-usd", 1, code=3)
    assert site.json("review", "packet", "study", code=3)["error"]["code"] == "run_unfinished"
    assert site.json("report", "study")["gate"]["decision"] == "reject"


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('type = "scale"', 'type = "stars"', "must be one of"),
        ('type = "scale"', 'type = "scale"\nprimary = true', "only one question"),
        ('type = "scale"', 'type = "scale"\nscale = [1, 100]', "2 to 11 points"),
        ('type = "scale"', 'type = "scale"\ngood = "5"', "takes no `good`"),
        ('"wrong"', '"Major"', "different `choices`"),
        ("each =", "eahc =", "Did you mean `each`"),
        ("questions.clarity", "questions.id", "cannot name a question"),
        ("guide.md", "absent.md", "cannot read `absent.md`"),
        ("[review]", '[analysis]\nstopping = "anytime"\n[review]', 'needs stopping = "fixed"'),
        ("[review]", '[review]\ntask = "{{promt}}"', "Did you mean `prompt`"),
    ],
)
def test_a_slip_in_the_rubric_is_refused_at_its_line(site, old, new, problem):
    study = site.write(site.study(arms=ARMS, graders=REVIEW.replace(old, new)), {"guide.md": "Be fair."})
    with pytest.raises(BadInput, match=re.escape(problem)) as refused:
        trial_of(site, study)
    assert refused.value.line
