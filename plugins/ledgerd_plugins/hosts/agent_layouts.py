"""Where agent CLIs look for instructions and skills."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from ledgerd_contracts import Loading, SetupError

INSTRUCTION_FILES = ("agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md")
CLI_FOLDERS = (".claude", ".codex", ".agents", ".gemini")


def skill_loading(path: str, files: Mapping[str, bytes], libraries: Sequence[str]) -> Loading | None:
    """None for a file outside every library of skills."""
    for library in libraries:
        if path == library or path.startswith(f"{library}/"):
            match = re.match(rf"{re.escape(library)}/[^/]+(?=/)", path)
            if match is None or f"{match[0]}/SKILL.md" not in files:
                raise SetupError(f"`{path}` is in no skill. A skill is a folder {library}/NAME with a SKILL.md.")
            return Loading.BY_DESCRIPTION if path == f"{match[0]}/SKILL.md" else Loading.IF_READ
    return None


def ordinary_file(path: str, read_in_subfolders: str, where_it_looks: str) -> Loading:
    """Refuses what is plainly meant for some CLI, in a place where this one does not look."""
    file = PurePosixPath(path)
    is_misplaced = file.parts[0] in CLI_FOLDERS or file.name.lower() in (*INSTRUCTION_FILES, "skill.md")
    if is_misplaced and (file.name != read_in_subfolders or file.parts[0] in CLI_FOLDERS):
        raise SetupError(f"it ignores `{path}`. It reads {where_it_looks}.")
    return Loading.IF_READ
