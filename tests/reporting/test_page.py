import pytest
from playwright.sync_api import expect

from tests.support.browser import WORST_CONTRAST
from tests.support.hostile import CASE_IDS, run_hostile_study
from tests.support.site import ARMS


@pytest.fixture
def open_report(site, browse):
    def opened(*options, **settings):
        site.run("report", "study", "-o", "report.html", *options)
        return browse((site.root / "report.html").as_uri(), **settings)

    return opened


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
