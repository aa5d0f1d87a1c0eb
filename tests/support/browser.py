"""Headless Chromium, which notes every error and every request for something from outside."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import program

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


@contextmanager
def chromium():
    # The shell is the same engine without the browser's own windows, and takes a third of the CPU time.
    browser_path = shutil.which("chromium-headless-shell") or program("chromium")
    trouble = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=browser_path, args=QUIET) as browser,
    ):

        def opened(url, **settings):
            own = "/".join(url.split("/")[:3]) + "/pages/"
            page = browser.new_context(**settings).new_page()
            page.on("pageerror", trouble.append)
            page.on("console", lambda message: trouble.append(message.text))
            page.on("request", lambda sent: sent.is_navigation_request() or own in sent.url or trouble.append(sent.url))
            page.goto(url)
            return page

        opened.trouble = trouble
        yield opened
    assert trouble == []
