"""Opens a study's report in the browser."""

from itertools import count

_NUMBERS = count()


def open_report(site, browse, *options, study="study", fragment="", **settings):
    file = site.root / f"report-{next(_NUMBERS)}.html"
    site.run("report", study, "-o", file, *options)
    return browse(file.as_uri() + fragment, **settings)


def fits_a_phone(page):
    """Nothing lies beyond the screen, also where it could be scrolled to."""
    page.set_viewport_size({"width": 390, "height": 800})
    beyond = """() => [...document.querySelectorAll(document.querySelector("dialog[open]") ? "dialog *" : "main *")]
      .filter((each) => !each.closest("thead") && each.getBoundingClientRect().right > 391)
      .map((each) => each.outerHTML.slice(0, 80))"""
    print(found := page.evaluate(beyond))
    return found == []
