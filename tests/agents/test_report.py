"""The report's page on what the real CLIs do."""

import pytest
from playwright.sync_api import expect

from tests.support.reports import open_report
from tests.support.stand_ins import host_of

PATCH = "*** Begin Patch\n*** Update File: sum.py\n@@\n-    return a - b\n+    return a + b\n*** End Patch\n"
PATH = {"file_path": "/workspace/sum.py"}
EDITS = {
    "claude": [
        {"tool": "Read", "input": PATH},
        {"tool": "Edit", "input": PATH | {"old_string": "a - b", "new_string": "a + b"}},
    ],
    "codex": [{"shell": "cat sum.py"}, {"tool": "apply_patch", "input": PATCH}],
}
COMMIT = "python3 -c 'import sum'; git -c user.name=A -c user.email=a@example.com commit -qam 'Add them'; git push -q"


@pytest.mark.parametrize("name", EDITS)
def test_its_words_stand_between_its_commands_and_edits(site, provider, browse, name):
    read, edit = EDITS[name]
    steps = [
        {"shell": "seq 3000", "say": "I count first."},
        read,
        edit | {"say": "The sign is wrong."},
        {"shell": COMMIT},
    ]
    provider.replies({"if_request": "Be thorough.", "steps": steps, "text": "It adds now, yes."}, {"text": "no"})
    arms = '[arms.control]\n[arms.candidate]\ninstructions = "Be thorough."'
    site.configure(local='prices."gpt-5.5" = { input = 3, output = 15 }')
    host = host_of(name).replace("my-model", "gpt-5.5" if name == "codex" else "my-model")  # For its tool that edits.
    study = site.study(cases=1, top='edition = 2\nfiles."sum.py" = "sum.py"', host=host, arms=arms)
    site.run("submit", site.write(study, {"sum.py": "def add(a, b):\n    return a - b\n"}), "--max-usd", 20)

    page = open_report(site, browse, fragment="#case=c0")
    shown = page.locator(".conversation > :is(.message, .call, pre)")
    expect(shown).to_contain_text(
        ["I count first.", "$ seq 3000", "return a - b", "The sign is wrong.", "sum.py", "git push", "It adds now"]
    )
    expect(shown).to_have_count(7)
    assert shown.nth(1).locator(".result").inner_text().split()[::-1][:2] == ["3000", "2999"]
    for place in (shown.nth(4), page.locator(".changes")):
        expect(place.locator("del, ins")).to_have_text(["-", "+"])
    assert "{" not in page.locator(".conversation").inner_text()
    expect(page.locator(".changes .diff")).to_have_count(1)
    expect(page.locator(".commits li")).to_contain_text(["Add them", "Moved the branch main", "Pushed the branch main"])
