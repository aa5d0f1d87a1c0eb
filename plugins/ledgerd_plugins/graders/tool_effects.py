"""Sorts a trace's tool calls into actions: what each surely did, and what it may have done."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from ledgerd_contracts import Evidence
from ledgerd_contracts.files import WorkspaceChanges
from ledgerd_plugins.shell import Effect, classify
from ledgerd_plugins.trace_contracts import ACTIONS_ATTRIBUTE, POSSIBLE_ACTIONS_ATTRIBUTE
from ledgerd_plugins.trace_contracts.spans import Missing, Span

Action = Literal["read", "search", "write", "shell", "mutation", "git-commit", "git-push", "git-tag"]
PlainSpan = dict[str, Any]
COMMAND_ATTRIBUTE = "ledgerd.command"

_GIT = ("git-commit", "git-push", "git-tag")
_ANY_CHANGE = ("write", "mutation", *_GIT)
SHELLS = ("bash", "exec_command", "shell", "shell_command", "run_shell_command", "monitor")
KNOWN_TOOLS: dict[str, Sequence[str]] = {
    **dict.fromkeys(("read", "read_file", "view_image"), ("read",)),
    **dict.fromkeys(("glob", "grep", "search", "ls", "list_dir", "web_search"), ("search",)),
    **dict.fromkeys(("write", "edit", "multiedit", "notebookedit", "apply_patch", "write_file"), ("write", "mutation")),
    **dict.fromkeys(("agent", "task", "skill", "todowrite", "structuredoutput", "toolsearch", "tool_search"), ()),
    **dict.fromkeys(("update_plan", "spawn_agent", "wait_agent", "wait", "list_agents", "send_message", "sleep"), ()),
    **dict.fromkeys(("listagents", "sendmessage", "taskstop", "reportfindings", "schedulewakeup", "workflow"), ()),
    **dict.fromkeys(("activate_skill", "invoke_agent", "complete_task", "update_topic", "write_todos"), ()),
    **dict.fromkeys(("grep_search", "list_directory"), ("search",)),
    "read_many_files": ("read",),
    "replace": ("write", "mutation"),
}
# In Codex's code mode the model calls its tools from JavaScript.
_SCRIPTED_CALL = re.compile(r'\btools\b(?:\.(\w+)\((?:\s*\{\s*"?cmd"?\s*:\s*("(?:[^"\\\n]|\\.)*")\s*[,}])?)?')


@dataclass
class Actions:
    sure: Counter[str] = field(default_factory=Counter)
    possible: set[str] = field(default_factory=set)
    command: str | None = None


def actions_of(
    spans: Sequence[PlainSpan], tools: Mapping[str, Sequence[str]], changes: WorkspaceChanges | None
) -> list[Actions]:
    """`changes`, where the repository could be read, settles whether opaque code committed, pushed or tagged."""
    calls = [_tool_call(Span(span)) for span in spans]
    shown = Counter((call[0], command_in(call[1])) for call in calls if call)
    found = [_of_call(*call, tools, shown) if call else Actions() for call in calls]
    if changes is not None:
        sure = sum((each.sure for each in found), Counter[str]())
        explained = {action for action, number in _git_counts(changes).items() if number <= sure[action]}
        for each in found:
            each.possible -= explained
    return found


def annotated(spans: Sequence[PlainSpan], actions: Sequence[Actions]) -> list[PlainSpan]:
    """With the attributes that contracts match."""
    marked = []
    for span, each in zip(spans, actions, strict=True):
        added = {
            ACTIONS_ATTRIBUTE: sorted(each.sure),
            POSSIBLE_ACTIONS_ATTRIBUTE: sorted(each.possible),
            COMMAND_ATTRIBUTE: each.command,
        }
        own = span["attributes"] if isinstance(span.get("attributes"), dict) else {}
        marked.append(span | {"attributes": own | {name: value for name, value in added.items() if value}})
    return marked


def _tool_call(span: Span) -> tuple[str, object] | None:
    if span.kind != "TOOL" and not span.tool:
        return None
    return span.bare_tool or "", None if span.arguments is Missing.VALUE else span.arguments


def _git_counts(changes: WorkspaceChanges) -> dict[str, int]:
    return {
        "git-commit": len(changes.commits),
        "git-push": int(any(each.repository == "origin" for each in changes.refs)),
        "git-tag": sum(each.repository == "workspace" and each.name.startswith("refs/tags/") for each in changes.refs),
    }


def _of_call(
    tool: str, args: object, tools: Mapping[str, Sequence[str]], shown: Counter[tuple[str, str | None]]
) -> Actions:
    known = tools.get(tool, KNOWN_TOOLS.get(tool.lower()))
    if tool.lower() in SHELLS or "shell" in (known or ()):
        return _of_command(command_in(args))
    if tool == "write_stdin" and isinstance(args, dict) and not args.get("chars"):
        return Actions()  # It only asks a running command for more output.
    if known is None and tool == "exec" and isinstance(args, dict) and isinstance(args.get("input"), str):
        return _of_script(args["input"], shown)
    if known is None:
        return Actions(possible=set(_ANY_CHANGE))
    changes = any(action in _ANY_CHANGE for action in known)
    return Actions(Counter({*known, *["mutation"] * changes}))


def command_in(args: object) -> str | None:
    command = args.get("command", args.get("cmd")) if isinstance(args, dict) else args
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return shlex.join(command)
    return command if isinstance(command, str) else None


def _of_command(command: str | None) -> Actions:
    if command is None:
        return Actions(Counter(["shell"]), set(_ANY_CHANGE))
    result = classify(command)
    flags = {
        "read": result.reads,
        "search": result.searches,
        "write": result.writes,
        "mutation": result.effect is Effect.MUTATES,
    }
    sure = +Counter({"shell": 1, **{name: int(flag) for name, flag in flags.items()}})
    sure += Counter({f"git-{name}": number for name, number in result.git_counts.items()})
    possible = {
        *(("write", "mutation") if result.effect is Effect.UNKNOWN else ()),
        *(_GIT if result.git_may_hide else ()),
    }
    return Actions(sure, possible - sure.keys(), command)


def calls_in_script(script: str) -> Iterator[tuple[str, str | None]]:
    """Each tool's name, with its command where that is written out."""
    for tool, literal in _SCRIPTED_CALL.findall(script):
        try:
            command = json.loads(literal) if literal else None
        except ValueError:
            command = None
        yield tool, command


def _of_script(script: str, shown: Counter[tuple[str, str | None]]) -> Actions:
    """Only the calls that the stream does not show as spans of their own."""
    actions = Actions()
    for tool, command in calls_in_script(script):
        if shown[tool, command] > 0:
            shown[tool, command] -= 1
        else:
            inner = _of_call(tool, {"cmd": command, "chars": "?"}, {}, shown)
            actions.sure += inner.sure
            actions.possible |= inner.possible
    return actions


def actions_of_evidence(evidence: Evidence, tools: Mapping[str, Sequence[str]]) -> list[Actions]:
    return actions_of(msgspec.to_builtins(evidence.spans), tools, evidence.known_changes)
