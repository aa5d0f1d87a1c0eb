"""What the pages say of a ledger with plans of every kind. Each command that they offer is run."""

import re
import shlex

import msgspec
import pytest
from playwright.sync_api import expect

from ledgerd.reporting.statuses import next_steps
from ledgerd.server.pages.studies import STUDIES_A_PAGE
from ledgerd.text.figures import dollars
from ledgerd_contracts.views import Status
from tests.support.reviews import run_reviewed_study
from tests.support.site import ARMS

SOON = {"timeout": 30_000}
LONG = "W" * 64
SECTION = "## The {0}\n\nWhatever the task may be, and however long it takes, always follow the {0} rule.\n\n"
GOOD = ({"if_instructions": "Be brief.", "text": "yes"}, {"text": "no"})
STICKING_OUT = """() => [...document.querySelectorAll("body, nav > *, main :is(td, tbody th, a, h1, p, .badge, .card)")]
  .filter((each) => each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 1)
  .map((each) => each.outerHTML.slice(0, 200))"""


class Pages:
    def __init__(self, site, browse):
        self.site, self.page = site, browse(site.run("open").stdout.strip())
        self.root = self.page.url

    def of(self, study):
        self.page.goto(f"{self.root}plans/{study}")
        return self.page

    def follow_advice(self, study, stage, offered, code=0):
        """The terminal must give the same."""
        page, status = self.of(study), self.site.run("status", study)
        command = page.locator(".alert code").first.inner_text()
        assert page.locator("h1 .badge").inner_text() == stage
        assert re.sub("[0-9a-f]{12}", "PLAN", command) == f"trialctl {offered}"
        assert f": {stage}\n" in status.stdout
        assert command in status.stderr
        self.site.run(*({"N": 1, "FOLDER": study}.get(each, each) for each in shlex.split(command)[1:]), code=code)


@pytest.fixture
def pages(site, browse):
    return Pages(site, browse)


def test_every_stage_is_true_and_every_command_is_accepted(site, provider, pages):
    for name in ("expired", "revoked", "raised", "round"):
        site.study(name, cases=2)

    site.run("authorize", "expired", "--max-usd", 1, "--expires", "1s")
    expect(pages.of("expired").locator("h1")).to_contain_text("approval expired", **SOON)  # No entry says so.
    pages.follow_advice("expired", "approval expired", "submit PLAN --max-usd N")

    provider.replies({"fault": "no-credit"})
    site.run("submit", "revoked", "--max-usd", 1, code=3)
    site.run("revoke", "revoked")
    provider.replies(*GOOD)
    expect(pages.of("revoked").locator(".alert")).to_contain_text(re.compile("no credit.*was revoked", re.S))
    pages.follow_advice("revoked", "approval revoked", "submit PLAN --max-usd N")

    site.run("submit", "raised", "--max-usd", 0.0001, code=3)
    site.run("authorize", "raised", "--max-usd", 1)
    pages.follow_advice("raised", "not started", "submit PLAN")

    site.run("explore", "round", "--max-usd", 0.0001, code=3)
    pages.follow_advice("round", "cap reached", "explore FOLDER --max-usd N")

    pages.page.goto(pages.root)
    expect(pages.page.locator("td:nth-child(3) .badge")).to_have_text(["finished"] * 4)

    # A plan that was signed for no sandbox needs the flag again, and in a team the signature comes first.
    site.agent_study("echo yes")
    site.run("authorize", "study", "--max-usd", 1, "--isolation", "none")
    status = msgspec.convert(site.json("revoke", "study") | {"team": True, "stop_reason": "cancelled"}, Status)
    plan = status.plan[:12]
    assert re.findall(r"trialctl ([^`]*)", "".join(next_steps(status))) == [
        f"authorize {plan} --max-usd N --isolation none",
        f"submit {plan} --isolation none",
    ]


def test_the_list_gives_verdicts_by_study_and_the_budget_adds_up(site, provider, pages, monkeypatch):
    from trialctl.daemon import launch, lookup

    for variable in ("LEDGERD_HOME", "TRIALCTL_HOME"):
        monkeypatch.setenv(variable, site.env[variable])

    def freeze(folder):
        """In this process, which is many times quicker."""
        lookup.frozen(str(folder), launch.Need.READ, rehearse=False, expect=None, new_plan=True)

    for number in range(STUDIES_A_PAGE):
        freeze(site.study(f"old-{number:02}", cases=1))
    trial = site.run("submit", study := site.study(LONG), "--max-usd", 1)
    for text in ("Be short.", "Be curt."):
        freeze(site.study(LONG, cases=2, arms=ARMS.replace("Be brief.", text)))
        site.run("explore", study, "--max-usd", 1)
    page = pages.page
    page.goto(f"{pages.root}log")
    page.locator("tbody td").last.select_text()  # Of the oldest entry, which the next one would push off the page.
    selected, newest = page.evaluate("getSelection().toString()"), page.locator("tbody th").first.inner_text()
    run_reviewed_study(site, provider, cases=2)
    expect(page.locator("tbody th").first).not_to_have_text(newest, **SOON)
    assert page.evaluate("getSelection().toString()") == selected != ""
    provider.replies({"fault": "cut-stream"})
    site.run("submit", site.study("lost", cases=2), "--max-usd", 1, code=3)
    page.goto(pages.root)

    lost, reviewed, long = (page.locator("tbody").nth(at) for at in range(3))
    for text in ("0 of 4 done", "4 with no outcome", "no verdict: no unit has an outcome"):
        expect(lost).to_contain_text(text, **SOON)
    expect(reviewed).to_contain_text("no verdict yet: it awaits labels")
    expect(long.locator(".plan")).to_contain_text(["round 2", "trial", "round 1", "trial"])
    expect(long.locator(".line")).to_have_text([*["EXPLORATORY 0 points"] * 2, "BETTER +100 points"], **SOON)
    expect(long).to_contain_text("rehearsal, no real model")

    page.get_by_role("link", name="Older").click()
    expect(page.locator(".name")).to_have_text(["old-02", "old-01", "old-00"])
    page.get_by_role("link", name="Newer").click()
    expect(page.locator("tbody")).to_have_count(STUDIES_A_PAGE)
    for search, names in (("OLD-00", ["old-00"]), ("better", [LONG]), ("needs person", ["lost"]), ("<b>&", [])):
        page.get_by_role("searchbox").fill(search)
        expect(page.locator(".name")).to_have_text(names)
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("<b>&")
    page.get_by_role("searchbox").fill("")
    page.get_by_role("link", name="All 5 plans").click()
    expect(page.locator(".plan")).to_have_count(5)
    page.get_by_role("link", name="trial").last.click()
    expect(page.locator(".headline")).to_have_text(trial.stdout.split("\n")[0])
    of_the_trial = page.url.removeprefix(pages.root)

    page.get_by_role("link", name="Budget").click()
    plans = site.json("list")
    expect(page.locator(".by-study tbody tr")).to_have_count(3)
    for name in (LONG, "lost"):
        sums = [sum(each[f"{kind}_microusd"] for each in plans if each["name"] == name) for kind in ("charged", "held")]
        assert any(sums)
        expect(page.locator(".by-study tr", has_text=name).locator(".number")).to_have_text(list(map(dollars, sums)))

    provider.replies({"if_instructions": "first rule", "text": "yes"}, {"text": "no"})
    site.study("notes", cases=12, arms='[arms.control]\n[arms.candidate]\ninstructions_file = "CLAUDE.md"')
    site.write(site.root / "notes", {"CLAUDE.md": "".join(SECTION.format(each) for each in ("first", "second"))})
    site.run("ablate", "notes", "notes/CLAUDE.md", "-o", "ablation")
    ablation = site.json("submit", "ablation", "--max-usd", 1)["plan"]
    expect(pages.of(ablation).locator(".line")).to_have_text(["BETTER 1 of 2 sections", "INCONCLUSIVE 1 of 2 sections"])

    provider.replies({"if_instructions": "brief", "text": "yes"}, {"text": "yes" + ", and so on" * 10})
    site.run("submit", site.study("cheaper", cases=8, top='edition = 2\n[analysis]\nmeasure = "cost"'), "--max-usd", 1)
    saving = 1 - site.json("report", "cheaper")["comparisons"][0]["estimate"]
    expect(pages.of("cheaper").locator(".line")).to_have_text(f"BETTER cost: {saving:.0%} less")

    for path in ("", of_the_trial, "plans/lost", "budget", "log"):
        page.goto(pages.root + path)
        for width in (390, 940):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(STICKING_OUT) == [], (path, width)
