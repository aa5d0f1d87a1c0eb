import httpx2
from playwright.sync_api import expect

from tests.support.browser import WORST_CONTRAST
from tests.support.hostile import CASE_IDS, run_hostile_study


def test_the_pages_follow_a_run_and_end_with_their_key(site, provider, browse):
    site.configure(top="monthly_usd = 20")
    site.share()
    viewer = site.laptop("<i>viewer", "auditor")
    page = browse(viewer.run("open").stdout.strip(), ignore_https_errors=True)
    expect(page.locator("main")).to_contain_text("No studies yet")

    provider.hold_after = 5
    site.run("submit", site.study("live"), "--max-usd", 1, "--detach", "--concurrency", 1)
    expect(page.locator("tbody")).to_contain_text("5 of 12", timeout=30_000)
    page.get_by_role("link", name="live").click()
    expect(page.locator(".cards")).to_contain_text("held of $1.00")
    provider.release()
    expect(page.locator("h1")).to_contain_text("finished", timeout=30_000)
    page.get_by_role("link", name="Report").click()
    expect(page.locator("h1")).to_contain_text("candidate is BETTER")
    page.go_back()

    for name, text in (("Budget", "of $20.00"), ("Log", "RUN_END"), ("Studies", "12 of 12")):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("main")).to_contain_text(text)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(WORST_CONTRAST) >= 4.5
    assert browse.trouble == []
    site.run("revoke-key", "<i>viewer")
    expect(page.locator("#live")).to_contain_text("has ended", timeout=30_000)
    page.close()
    browse.trouble.clear()  # The browser logs that 401.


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
