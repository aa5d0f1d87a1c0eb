import pytest

from tests.support.agents import ASK

pytestmark = pytest.mark.usefixtures("sandbox")
RULE = "Always run the whole test suite before you commit anything."
WITH_RULES = '[arms.control]\n[arms.candidate]\nfiles = { "AGENTS.md" = "rules.md" }'
WITH_SKILL = '[arms.control]\n[arms.candidate]\nfiles = { "skills/ship/SKILL.md" = "rules.md" }'
SKILL = f"---\nname: ship\ndescription: Use when shipping.\n---\n{RULE}\n"
READ = "def read(path): return open(path).read() if os.path.exists(path) else ''"


def run(site, script, arms=WITH_RULES, text=RULE, code=0):
    study = site.write(site.agent_study(f"{ASK}\n{READ}\n{script}", arms=arms, program="python3"), {"rules.md": text})
    site.run("submit", study, "--max-usd", 1, code=code)
    return site.json("report", study)["arms"]


@pytest.mark.parametrize(
    ("arms", "text", "sent", "level", "missing"),
    [
        (WITH_RULES, RULE, "read('AGENTS.md')", "sent", {}),
        (WITH_RULES, RULE, "read('AGENTS.md')[:20]", "placed", {"not_delivered": 1}),
        (WITH_SKILL, SKILL, "read('skills/ship/SKILL.md')", "sent", {}),
        (WITH_SKILL, SKILL, "read('skills/ship/SKILL.md')[:50]", "offered", {}),
        (WITH_SKILL, SKILL, "'ship'", "placed", {"not_delivered": 1}),
    ],
    ids=["sent", "cut short", "skill opened", "skill offered", "skill only named"],
)
def test_an_attempt_records_how_far_its_text_got(site, arms, text, sent, level, missing):
    candidate = run(site, f"print(ask('task', {sent}))", arms, text, code=3 if missing else 0)["candidate"]
    assert (candidate["delivery"], candidate["missing_causes"]) == ({level: 1}, missing)


def test_another_arms_text_in_a_request_makes_the_unit_missing(site):
    arms = run(site, f"print(ask({RULE[:20]!r} + {RULE[20:]!r}))", code=3)
    assert (arms["control"]["missing_causes"], arms["candidate"]["missing"]) == ({"contaminated": 1}, 0)


def test_what_the_model_wrote_itself_never_counts(site, provider):
    provider.replies({"text": RULE})
    assert run(site, "print(ask(ask('task', read('AGENTS.md'))))")["control"]["missing"] == 0


def test_tool_calls_that_only_the_gateway_saw_are_in_the_trace(site, provider):
    provider.replies({"steps": [{"shell": "rm -rf /"}]})
    run(site, "print(ask('task', read('AGENTS.md')))")
    [call] = [span for span in site.evidence()["spans"] if span["kind"] == "TOOL"]
    assert (call["args"], call["attributes"]) == ({"command": "rm -rf /"}, {"ledgerd.gateway_only": True})
