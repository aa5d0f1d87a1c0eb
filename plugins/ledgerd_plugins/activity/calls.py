"""Sorts the tool calls of Claude Code, Codex, Gemini CLI, opencode and their like."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from ledgerd_contracts import Span
from ledgerd_contracts.activity import Activity
from ledgerd_contracts.spans import MCP_SERVER, SEEN_ONLY_BY_GATEWAY
from ledgerd_plugins.activity.commands import Words, examined, is_file_name, patched_files, signature_of
from ledgerd_plugins.graders.tool_effects import KNOWN_TOOLS, SHELLS, calls_in_script, command_in

COMMANDS_KEPT = 4096

_ACTIONS: dict[str, Sequence[str]] = {
    **KNOWN_TOOLS,
    **dict.fromkeys(("view", "view_file", "open_file", "notebookread"), ("read",)),
    **dict.fromkeys(("edit_file", "create_file", "str_replace", "patch"), ("write",)),
    **dict.fromkeys(("list", "list_files", "search_files", "search_file_content"), ("search",)),
    **dict.fromkeys(("write_stdin", "todoread", "bashoutput", "taskoutput", "close_agent"), ()),
}
_SHELLS = (*SHELLS, "run_command", "execute_command", "execute_bash", "terminal")
_SKILL_TOOLS = ("skill", "activate_skill")
_SUBAGENT_TOOLS = ("agent", "task", "spawn_agent", "invoke_agent")
_NOT_OF_FILES = ("web_search",)
_HIDES_EXIT_CODES = ("run_shell_command",)  # Gemini CLI calls every command that started a success.
_PATH_KEYS = ("file_path", "filePath", "path", "absolute_path", "notebook_path", "filename", "file", "paths", "include")
_SKILL_FILE = re.compile(r"(?:^|/)([^/]+)/SKILL\.md\Z")


class Calls:
    def __init__(self) -> None:
        self._examined = lru_cache(COMMANDS_KEPT)(examined)  # Attempts repeat each other's commands.

    def read(self, calls: Sequence[Span], test_commands: Sequence[str]) -> list[Activity]:
        signatures = [found for each in test_commands if (found := signature_of(self._examined(each)))]
        return [_with_skills(self._activity(call, signatures)) for call in _unwrapped(calls)]

    def _activity(self, call: Span, signatures: Sequence[Words]) -> Activity:
        tool, args = _full_name(call), call.args if isinstance(call.args, dict) else {}
        name, failed = tool.lower(), {"ok": False, "error": True}.get(call.status or "")
        if name in _SHELLS:
            command = self._examined(command_in(call.args) or "")
            folder = _text(args, "workdir", "dir_path", "cwd") or ""
            return Activity(
                read=tuple(posixpath.join(folder, each) for each in command.read),
                edited=tuple(posixpath.join(folder, each) for each in command.edited),
                searched=command.searches,
                ran_tests=command.runs_usual_tests or any(map(command.runs, signatures)),
                is_command=True,
                failed=None if name in _HIDES_EXIT_CODES else failed,
            )
        if name.startswith("mcp_"):
            return Activity(failed=failed, mcp_tool=tool[4:].lstrip("_").replace("__", ".", 1))
        if name in _SKILL_TOOLS:
            return Activity(failed=failed, skills=((_text(args, "skill", "name") or "unnamed").lstrip("/"),))
        if name in _SUBAGENT_TOOLS:
            kind = _text(args, "subagent_type", "agent_type", "agent_name")
            return Activity(failed=failed, subagent=kind or "default")
        actions, paths = _ACTIONS.get(name), _paths(call)
        if actions is None or name in _NOT_OF_FILES:
            return Activity(failed=failed, ran_tests=name in ("run_tests", "run_test"), other_tool=tool)
        if "search" in actions:
            searched = tuple(each for each in paths if is_file_name(each) and "*" not in each and not failed)
            return Activity(read=searched, searched=True, failed=failed)
        if actions and not paths:  # A tool world's `read`, say, which takes no file.
            return Activity(failed=failed, other_tool=tool)
        paths = () if failed else paths
        return Activity(paths * ("read" in actions), paths * ("write" in actions), failed=failed)


def _unwrapped(calls: Sequence[Span]) -> Iterator[Span]:
    """In place of a script of Codex's code mode come those of its calls that the stream lacks, as a subagent's."""
    shown = Counter((_full_name(each), command_in(each.args) if each.tool_name in _SHELLS else None) for each in calls)
    commands = sum(each.tool_name == "exec_command" and SEEN_ONLY_BY_GATEWAY not in each.attributes for each in calls)
    for call in calls:
        script = _text(call.args, "input") if call.tool_name == "exec" and isinstance(call.args, dict) else None
        if script is None:
            yield call
            continue
        for tool, command in calls_in_script(script):
            if shown[tool, command] > 0:
                shown[tool, command] -= 1
            # A command that the script works out as it runs is most likely one that the stream shows.
            elif tool and not (tool == "exec_command" and command is None and commands):
                yield Span(tool_name=tool, args={"cmd": command, "input": script.replace("\\n", "\n")})


def _full_name(call: Span) -> str:
    tool, server = call.tool_name or call.name or "", call.attributes.get(MCP_SERVER)
    return f"mcp__{re.sub(r'[^A-Za-z0-9_]', '_', str(server))}__{tool}" if server else tool


def _text(args: dict[str, Any], *keys: str) -> str | None:
    return next((value for key in keys if isinstance(value := args.get(key), str) and value), None)


def _paths(call: Span) -> tuple[str, ...]:
    args = call.args if isinstance(call.args, dict) else {"input": call.args}
    if isinstance(changes := args.get("changes"), list):
        given = [each.get("path") for each in changes if isinstance(each, dict)]
    elif patched := patched_files(_text(args, "input", "patchText", "patch") or ""):
        given = list(patched)
    else:
        value = next((args[key] for key in _PATH_KEYS if args.get(key)), None)
        given = value if isinstance(value, list) else [value]
    return tuple(each for each in given if isinstance(each, str))


def _with_skills(activity: Activity) -> Activity:
    """Codex opens a skill by reading its file, which then counts as the skill and not as a file."""
    skills = {path: found[1] for path in activity.read if (found := _SKILL_FILE.search(path))}
    if not skills or activity.searched:
        return activity
    read = tuple(each for each in activity.read if each not in skills)
    return replace(activity, read=read, skills=tuple(sorted(skills.values())))
