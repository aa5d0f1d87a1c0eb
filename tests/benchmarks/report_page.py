"""How long the report of a night's worth of long attempts takes to write and to open, against a tenth as many."""

import time
from statistics import median

from tests.benchmarks.measuring import CONCURRENCY, Result, cost_of, new_site, serving
from tests.benchmarks.why import HOST
from tests.support.browser import chromium

SIZES, TURNS, OPENINGS = (60, 600), 50, 7
# Results are pieces of Python's own library, so that they compress as real code does. No two attempts are alike.
AGENT = f"""
import glob, json, os, random

sources = [path for path in glob.glob(os.path.dirname(os.__file__) + "/*.py") if os.lstat(path).st_size > 20_000]

def piece(most):
    text = open(random.choice(sources)).read()
    return text[(start := random.randrange(len(text) - most)) : start + random.randint(most // 10, most)]

for turn in range({TURNS}):
    print(json.dumps({{"text": piece(300)}}))
    edit = {{"path": "code.py", "old_string": piece(400), "new_string": piece(400)}}
    tool, args = ("bash", {{"command": piece(100)}}) if turn % 5 else ("edit", edit)
    print(json.dumps({{"toolName": tool, "status": "ok", "args": args, "output": piece(6000)}}))
for name in ("code.py", "new.py"):
    open(name, "a").write(piece(5000))
print(json.dumps({{"final_text": "yes " + piece(1500)}}))
"""


def timed(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def opening_s(browse, file):
    """Until the page has loaded and its grid is drawn, and from there until a case is."""
    page = browse("about:blank")

    def drawn(condition):
        page.wait_for_function(condition)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    whole = timed(lambda: (page.goto(file.as_uri()), drawn("() => document.querySelector('#shown').textContent")))
    link = "document.querySelector('.grid a').click()"
    case = timed(lambda: (page.evaluate(link), drawn("() => document.querySelector('dialog[open] .call')")))
    search = timed(
        lambda: (
            page.evaluate("location.hash = 'search=no+such+text'"),
            drawn("() => !document.querySelector('.grid a')"),
        )
    )
    page.context.close()
    return whole, case, search


def report_page(scratch, provider):
    site, written = new_site(scratch, "report-page", provider), {}
    with serving(site):
        for size in SIZES:
            top = 'repetitions = 3\nfiles.agent = "agent"\nfiles."code.py" = "agent"'
            study = site.study(
                f"study-{size}", size // 6, top, f"{HOST}\nmax_usd_per_attempt = 1", "[arms.a]\n[arms.b]"
            )
            site.run("submit", site.write(study, {"agent": AGENT}), "--max-usd", 900, "--concurrency", CONCURRENCY)
            written[size] = cost_of(site, "trialctl", "report", study, "-o", f"{size}.html").wall_s
    with chromium() as browse:  # It fails if a page asks for anything from outside.
        runs = [[opening_s(browse, site.root / f"{size}.html") for size in SIZES] for _ in range(OPENINGS)]
    small, large = ([median(each) for each in zip(*own, strict=True)] for own in zip(*runs, strict=True))
    few, many = (f"{(site.root / f'{size}.html').stat().st_size / 1e6:.1f} MB" for size in SIZES)
    basis = f"{many}; 3 times the {small[0]:.2f} s of {SIZES[0]} attempts, {few}"
    yield Result(f"opening the report of {SIZES[1]} attempts of {TURNS} turns", large[0], 3 * small[0], "s", basis)
    yield Result("opening one of its cases", large[1], 1, "s", f"against {small[1]:.2f} s")
    yield Result("its first search of all text", large[2], 10, "s", f"against {small[2]:.2f} s")
    yield Result("writing it", written[SIZES[1]], 60, "s", f"against {written[SIZES[0]]:.1f} s")
