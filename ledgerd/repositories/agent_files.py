"""Which files of a repository configure a coding agent."""

import re

_NAMES = r"(CLAUDE(\.local)?|AGENTS(\.override)?|GEMINI)\.md"
_FOLDERS = r"\.(claude|codex|agents|gemini|opencode)"
_AGENT_FILE = re.compile(rf"(^|/)({_NAMES}$|{_FOLDERS}(/|$))|^(\.mcp\.json|opencode\.jsonc?)$")
# Other people's, tests' own, or what a CLI keeps there as it works.
_NOT_OURS = re.compile(
    rf"(^|/)(node_modules|__pycache__|testdata|fixtures|__fixtures__)/|{_FOLDERS}/(worktrees/|[^/]*\.lock$)|\.DS_Store$"
)
_SHAREABLE = re.compile(rf"\.md$|^{_FOLDERS}/(skills|commands|agents|rules|hooks)/")
_PERSONAL = re.compile(r"\.local\.|/\.env|secret|credential|\.(pem|key|log)$", re.I)
TOP_LEVEL = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", "GEMINI.md", ".mcp.json")
INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "AGENTS.override.md")
TOP_FOLDERS = (".claude", ".codex", ".agents", ".gemini", ".opencode")


def is_agent_file(path: str) -> bool:
    found = _AGENT_FILE.search(path)
    if found is None:
        return False
    foreign = _NOT_OURS.search(path)
    # A skill may have fixtures of its own.
    return foreign is None or (foreign.start() > found.start() and foreign[0].endswith(("fixtures/", "testdata/")))


def is_shareable(path: str) -> bool:
    """Of an agent file that git ignores. Some people keep instructions out of git, and all keep keys out."""
    return _SHAREABLE.search(path) is not None and _PERSONAL.search(path) is None
