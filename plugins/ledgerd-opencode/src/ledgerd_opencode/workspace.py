"""Which files of a workspace opencode loads by itself."""

import re
from collections.abc import Mapping

import yaml

from ledgerd_contracts import Loading, SetupError

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")  # It sends only the first that exists.
SKILL_FOLDERS = (".opencode/skills/", ".opencode/skill/", ".agents/skills/", ".claude/skills/")
CONFIGURATION = re.compile(r"(\.opencode/)?opencode\.jsonc?")
AGENT = re.compile(r"\.opencode/(agent|mode)s?/.+\.md")
CODE = re.compile(r"\.opencode/(plugin|tool)s?/[^/]+\.[jt]s")
FRONT_MATTER = re.compile(r"\ufeff?---[ \t]*\r?\n(.*?)\r?\n---", re.DOTALL)


def loading(path: str, files: Mapping[str, bytes], has_skill_tool: bool) -> Loading:
    if path in INSTRUCTION_FILES:
        first = next(name for name in INSTRUCTION_FILES if name in files)
        if path != first:
            raise SetupError(f"opencode ignores {path} when there is also {first}. Put its text there.")
        return Loading.ALWAYS
    if path.rpartition("/")[2] == "SKILL.md":
        check_skill(path, files[path], has_skill_tool)
        return Loading.BY_DESCRIPTION
    if CODE.fullmatch(path):
        raise SetupError(f"{path} needs packages from npm, so opencode cannot load it in a trial.")
    if CONFIGURATION.fullmatch(path):
        if b'"$schema"' not in files[path]:
            raise SetupError(
                f"opencode would rewrite {path}, and that would count as the agent's change. "
                'Add "$schema": "https://opencode.ai/config.json" to it.'
            )
        return Loading.SETTINGS
    return Loading.SETTINGS if AGENT.fullmatch(path) else Loading.IF_READ


def check_skill(path: str, content: bytes, has_skill_tool: bool) -> None:
    if not path.startswith(SKILL_FOLDERS):
        raise SetupError(f"opencode would not find {path}. Place it as .opencode/skills/NAME/SKILL.md.")
    if not has_skill_tool:
        raise SetupError(f'opencode offers {path} only with "skill" among its `tools`.')
    if lacks_name(content.decode(errors="replace")):
        raise SetupError(f"opencode ignores {path}, because its front matter has no `name` as text.")


def lacks_name(text: str) -> bool:
    """False for unreadable front matter, which ledgerd refuses with a better reason."""
    match = FRONT_MATTER.match(text)
    try:
        fields = yaml.safe_load(match[1]) if match else None
    except (yaml.YAMLError, ValueError):
        return False
    return isinstance(fields, dict) and not isinstance(fields.get("name"), str)
