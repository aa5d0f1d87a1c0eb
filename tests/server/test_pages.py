"""The pages stay live, or say that they are not, and a visit lasts as long as it should."""

import os
import re
import signal
import socket
from urllib.parse import urlsplit

import httpx2
from playwright.sync_api import expect

from tests.support.browser import WORST_CONTRAST
from tests.support.hostile import CASE_IDS, run_hostile_study

SOON = {"timeout": 30_000}
SELECTED = "getSelection().toString()"
HIDE = """() => {
  Object.defineProperty(document, "hidden", { value: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def another_tab(page, address):
    tab = page.context.new_page()
    tab.goto(address)
    return tab


def forget_failed_requests(browse):
    """The browser logs each one."""
    browse.trouble[:] = [each for each in browse.trouble if "Failed to load resource" not in str(each)]


def test_the_pages_follow_a_run_outlast_a_restart_and_end_with_their_key(site, provider, browse):
    site.configure(top="monthly_usd = 20")
    site.share()
    viewer = site.laptop("<i>viewer", "auditor")
    page = browse(viewer.run("open").stdout.strip(), ignore_https_errors=True)
    page.on("load", lambda: loads.append(page.url))
    loads, clock = [], page.context.clock
    expect(page.locator("main")).to_contain_text("No studies yet")
    plan = site.json("authorize", site.study("live"), "--max-usd", 1)["plan"]
    site.run("freeze", site.study("lively"))
    expect(page.locator("tbody")).to_have_count(2, **SOON)
    clock.install()

    # A selection, the focus and a half-typed search stay, also when their row moves up, and the rest goes on.
    study = another_tab(page, f"{page.url}plans/{plan}")
    study.locator(".alert code").click()
    assert study.evaluate(SELECTED) == f"trialctl submit {plan[:12]}"
    page.get_by_role("searchbox").press_sequentially("liv")
    page.get_by_role("link", name="live", exact=True).select_text()
    provider.hold_after = 5
    site.run("submit", "live", "--detach", "--concurrency", 1)
    expect(page.locator("tbody").first).to_contain_text("5 of 12 done", **SOON)
    expect(page.locator("tbody").first).to_contain_text("no verdict yet: it is running")
    assert page.evaluate(SELECTED) == "live"
    expect(page.get_by_role("searchbox")).to_have_value("liv")
    expect(study.locator(".cards")).to_contain_text("1 running, 6 to run", **SOON)
    expect(study.locator(".cards")).to_contain_text(re.compile(r"of \$1.00\s*and \$0.0\d+ held"))
    expect(study.locator(".alert")).to_have_count(0)
    study.get_by_role("link", name="Report").focus()

    # A report does not reload under its reader, and offers the newer results.
    report = another_tab(page, f"{study.url}/report")
    expect(report.locator("#live")).to_have_text("Live")
    report.locator("h1").select_text()
    selected = report.evaluate(SELECTED)
    provider.hold_after = 7
    newer = report.get_by_role("button", name="Show newer results")
    expect(report.locator("#report-progress")).to_have_text("running, 7 of 12 done", **SOON)
    with report.expect_response("**/progress"):
        clock.fast_forward(600_000)
    expect(report.locator("#live")).to_contain_text("As of")
    assert report.evaluate(SELECTED) == selected != ""
    with report.expect_event("load"):
        newer.click()
    expect(newer).to_be_hidden()
    expect(study.locator(".cards")).to_contain_text("7 of 12 done", **SOON)
    expect(study.get_by_role("link", name="Report")).to_be_focused()

    # Left alone, it follows the run by itself.
    provider.release()
    expect(report.locator("h1")).to_contain_text("candidate is BETTER", **SOON)
    expect(study.locator(".verdict")).to_contain_text("candidate is BETTER", **SOON)
    study.goto(report.url)
    study.get_by_role("link", name="Back to live").click()
    expect(study.locator("h1")).to_contain_text("finished")
    for name, text in (("Budget", "of $20.00"), ("Log", "RUN_END"), ("Studies", "12 of 12 done")):
        study.get_by_role("link", name=name, exact=True).click()
        expect(study.locator("main")).to_contain_text(text)
        for scheme in ("light", "dark"):
            study.emulate_media(color_scheme=scheme)
            assert study.evaluate(WORST_CONTRAST) >= 4.5
    assert browse.trouble == []

    os.kill(site.daemon_pid, signal.SIGSTOP)
    for tab in (page, report):
        expect(tab.locator("#live")).to_contain_text("Not live: the daemon does not answer. Last updated", **SOON)
    os.kill(site.daemon_pid, signal.SIGCONT)
    site.run("restart", program="ledgerd")
    site.run("freeze", site.study("livelier"))
    expect(page.locator("main")).to_contain_text("livelier", **SOON)
    for tab in (page, report):
        expect(tab.locator("#live")).to_have_text("Live", **SOON)
    assert loads == []

    with study.expect_response("**/visit"):
        study.evaluate(HIDE)
    expect(study.locator("#live")).to_have_text("Paused")
    site.run("revoke-key", "<i>viewer")
    clock.fast_forward(10_000)
    for tab in (page, report, study):
        expect(tab.locator("#live")).to_contain_text("has ended", **SOON)
        assert "BETTER" not in tab.content()
        assert tab.title() == "ledgerd"
    page.context.close()
    forget_failed_requests(browse)


def test_a_local_visit_outlasts_its_daemon_and_nothing_stored_lets_anyone_in(site, browse):
    used, unused = (site.json("open")["url"] for _ in range(2))
    page = browse(used)
    site.run("restart", program="ledgerd")
    assert page.request.get(page.url).status == 200
    site.kill_daemon()
    expect(page.locator("#live")).to_contain_text("Not live", **SOON)
    site.run("freeze", site.study("afterwards"))
    expect(page.locator("main")).to_contain_text("afterwards", **SOON)
    expect(page.locator("#live")).to_have_text("Live")

    (cookie,) = page.context.cookies()
    address = page.url
    for secret in (cookie["value"], address.split("/")[-2], unused.split("/")[-1]):
        assert site.files_holding(secret) == []
    assert [httpx2.get(each, trust_env=False).status_code for each in (used, unused)] == [401, 303]
    page.context.close()
    forget_failed_requests(browse)

    site.kill_daemon()
    with socket.create_server(("127.0.0.1", port := urlsplit(used).port)):
        moved = urlsplit(link := site.json("open")["url"]).port
    assert httpx2.get(link, trust_env=False).status_code == 303
    old = {"Cookie": f"ledgerd={cookie['value']}"}
    assert httpx2.get(address.replace(f":{port}/", f":{moved}/"), headers=old, trust_env=False).status_code == 401


def test_units_that_need_a_person_are_shown_as_text(site, provider, browse):
    run_hostile_study(site, provider)
    provider.replies({"fault": "cut-stream"})
    site.write(site.root / "study", {"study.toml": "round = 2\n" + (site.root / "study/study.toml").read_text()})
    site.run("submit", "study", "--max-usd", 1, "--new-plan", "--concurrency", 16, code=3)
    page = browse(site.run("open").stdout.strip())
    page.locator(".alert a").first.click()
    expect(page.locator("main")).to_contain_text("trialctl recover")
    expect(page.locator("main")).to_contain_text(f"{CASE_IDS[1]}/control/1")


def test_a_link_works_once_and_a_visit_only_reads(site):
    link = site.json("open")["url"]
    with httpx2.Client(follow_redirects=True, trust_env=False) as browser:
        page = browser.get(link)
        assert (page.status_code, browser.get(link).status_code) == (200, 401)
        assert httpx2.get(page.url, trust_env=False).status_code == 401
        assert browser.put(page.url.join("draft"), content=b"{}").status_code == 404
        assert browser.get(page.url.join("/v1/plans")).status_code == 404


def test_a_restore_ends_every_visit(site):
    site.share()
    with httpx2.Client(follow_redirects=True, trust_env=False, verify=False) as browser:
        page = browser.get(site.json("open")["url"])
        site.run("backup", "copy.db", program="ledgerd")
        site.kill_daemon()
        site.run("restore", "copy.db", "--replace", program="ledgerd")
        site.share()
        assert (page.status_code, browser.get(page.url).status_code) == (200, 401)
