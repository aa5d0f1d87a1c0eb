import pytest

from ledgerd_contracts import Api, Loading, Setup, SetupError
from ledgerd_opencode.host import Opencode
from ledgerd_opencode.options import OpencodeOptions

SKILL = b"---\nname: ship\ndescription: Ships it.\n---\nCommit."


def setup_with(provider_api="openai", **options):
    return Setup(OpencodeOptions(**options), "", provider_api, "a-model", 100, None)


@pytest.mark.parametrize(
    ("path", "content", "loading"),
    [
        ("AGENTS.md", b"", Loading.ALWAYS),
        ("CLAUDE.md", b"", Loading.ALWAYS),
        ("src/AGENTS.md", b"", Loading.IF_READ),
        (".agents/skills/ship/SKILL.md", SKILL, Loading.BY_DESCRIPTION),
        (".claude/skills/ship/SKILL.md", SKILL, Loading.BY_DESCRIPTION),
        (".claude/skills/ship/notes.md", b"", Loading.IF_READ),
        ("opencode.json", b'{"$schema": "any"}', Loading.SETTINGS),
        (".opencode/agents/review.md", b"", Loading.SETTINGS),
    ],
)
def test_what_it_loads(path, content, loading):
    assert Opencode.loading(setup_with(), path, {path: content}) is loading


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("CLAUDE.md", b"", "also AGENTS.md"),
        (".codex/skills/ship/SKILL.md", SKILL, "would not find"),
        (".agents/skills/ship/SKILL.md", SKILL.replace(b"name: ship\n", b""), "no `name`"),
        (".opencode/tools/deploy.ts", b"", "packages from npm"),
        ("opencode.json", b"{}", "would rewrite"),
    ],
)
def test_what_it_refuses(path, content, reason):
    with pytest.raises(SetupError, match=reason):
        Opencode.loading(setup_with(), path, {"AGENTS.md": b"", path: content})


def test_a_skill_needs_the_skill_tool():
    path = ".agents/skills/ship/SKILL.md"
    with pytest.raises(SetupError, match='"skill" among its `tools`'):
        Opencode.loading(setup_with(tools=("bash",)), path, {path: SKILL})


@pytest.mark.parametrize(("provider_api", "api"), [("openai", Api.MESSAGES), ("anthropic", Api.RESPONSES)])
def test_the_api_must_be_the_providers(provider_api, api):
    with pytest.raises(SetupError, match=f"does not speak {api}") as raised:
        Opencode.check(setup_with(provider_api, api=api))
    assert raised.value.option == "api"
