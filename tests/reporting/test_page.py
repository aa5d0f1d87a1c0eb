import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.hostile import CASE_IDS, run_hostile_study
from tests.support.site import ARMS
from tests.support.tools import lacking

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
]
WORST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0) + 0.05;
  const own = (e) => getComputedStyle(e).backgroundColor;
  const ground = (e) => own(e).startsWith("rgba") ? ground(e.parentElement) : own(e);
  return Math.min(...[...document.querySelectorAll("main *")].filter((e) => e.firstChild?.data?.trim()).map((e) => {
    const ratio = light(getComputedStyle(e).color) / light(ground(e));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture
def open_report(site):
    chromium = shutil.which("chromium") or lacking("the page is tested in chromium, which is not on the PATH")
    trouble = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:

        def opened(*options, **settings):
            site.run("report", "study", "-o", "report.html", *options)
            page = browser.new_page(**settings)
            page.on("pageerror", trouble.append)
            page.on("console", lambda message: trouble.append(message.text))
            page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
            page.goto((site.root / "report.html").as_uri())
            return page

        yield opened
    assert trouble == []


def test_the_page_works_by_keyboard_and_hostile_text_stays_text(site, provider, open_report):
    run_hostile_study(site, provider)
    page = open_report()
    expect(page.locator("h1")).to_contain_text("on these 4 cases")
    expect(page.locator(".diff .added")).to_have_text("Be brief. canary-instructions </div><script>")
    expect(page.locator(".plot svg[role=img]")).to_have_count(1)

    page.get_by_label("All").focus()
    for shown in (3, 4, 1):
        page.keyboard.press("ArrowRight")
        expect(page.locator("tr[data-case]:visible")).to_have_count(shown)
    for key in ("ArrowRight", "Tab", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#case-title")).to_have_text(CASE_IDS[1])
    control, candidate = page.locator(".pair").first.locator(".unit").all()
    expect(control).to_contain_text("canary-answer </script><img src=x")
    expect(control).to_contain_text('does not contain "canary-expected"')
    assert control.bounding_box()["y"] == candidate.bounding_box()["y"]
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_text(CASE_IDS[2])
    assert (page.title(), page.locator("img, b, a").count()) == ("study: trial report", 0)

    shareable = open_report("--shareable")
    shareable.get_by_role("button", name="plain").click()
    expect(shareable.locator("dialog")).to_contain_text("answer_lost")


def test_the_page_is_readable_in_light_and_dark_and_on_a_phone(site, provider, open_report):
    run_hostile_study(site, provider)
    grounds = set()
    for scheme in ("light", "dark"):
        page = open_report(color_scheme=scheme, viewport={"width": 390, "height": 800})
        assert page.evaluate(WORST_CONTRAST) >= 4.5
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(grounds) == 2


def test_the_page_holds_two_thousand_units(site, open_report):
    study = site.study(cases=1000, host='plugin = "stub"', arms=ARMS.replace("brief", "yes"))
    site.run("submit", study, "--concurrency", 32, "--json")
    page = open_report()
    expect(page.locator(".grid .mark")).to_have_count(2000)
    page.get_by_label("Find a case").fill("c999")
    expect(page.locator("#shown")).to_have_text("Showing 1 of 1000 cases.")
    page.get_by_role("button", name="c999").click()
    expect(page.locator(".unit").last).to_contain_text("study question 999?")
