"""A tool call as people read it: its command or its edit, and not its JSON."""

import re
import shlex
from typing import Any, NamedTuple

import msgspec

from ledgerd.text.hunks import COMPARED_LINES, hunks_of
from ledgerd_contracts import Span
from ledgerd_contracts.spans import RESULT_CHARACTERS

_PATH_KEYS = ("file_path", "filePath", "notebook_path", "absolute_path", "path")
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.*)", re.M)


class Call(NamedTuple):
    path: str = ""
    command: str = ""
    edit: str = ""  # Lines that begin with +, - or a space. Any other line is a heading.
    details: str = ""  # The other arguments, by name.


def read_call(args: Any) -> Call:
    if not isinstance(args, dict):
        return Call(details="" if args is msgspec.UNSET else _as_text(args))
    rest = dict(args)
    path, command = _take(rest, *_PATH_KEYS) or "", _command(rest)
    edit = _replacement(rest)
    if isinstance(edits := rest.get("edits"), list) and all(isinstance(each, dict) for each in edits):
        edit = "\n@@\n".join(_replacement(dict(each)) or _as_text(each) for each in rest.pop("edits"))
    elif path and not edit and (content := _take(rest, "content")):
        edit = _edit("", content)
    for name in (key for key, value in args.items() if isinstance(value, str) and value.startswith("*** Begin Patch")):
        edit = rest.pop(name, "").removeprefix("*** Begin Patch").strip().removesuffix("*** End Patch").strip("\n")
        path = ", ".join(_PATCHED.findall(edit))
        rest.pop("changes", None)  # Codex's list of the same files.
    return Call(path, command, edit, "\n".join(f"{name}: {_as_text(value)}" for name, value in rest.items()))


def _take(args: dict[str, Any], *names: str) -> str | None:
    name = next((each for each in names if isinstance(args.get(each), str)), None)
    return None if name is None else str(args.pop(name))


def _command(args: dict[str, Any]) -> str:
    if isinstance(args.get("command"), list):
        return shlex.join(map(_as_text, args.pop("command")))
    return _take(args, "command", "cmd") or ""


def _replacement(args: dict[str, Any]) -> str:
    for names in (("old_string", "new_string"), ("oldString", "newString")):
        if all(isinstance(args.get(each), str) for each in names):
            return _edit(*map(args.pop, names))
    return ""


def _edit(old: str, new: str) -> str:
    """A piece of a file has no line numbers, and its last line need not end."""
    before, after = (text.removesuffix("\n") + "\n" if text else "" for text in (old, new))
    lines = hunks_of(before, after, context=COMPARED_LINES).partition("\n")[2]
    return (lines or "".join(f" {line}\n" for line in old.split("\n"))).removesuffix("\n")


def result_of(span: Span) -> str:
    """Both its ends, and what the trace did not keep."""
    if span.output_skipped:
        return f"{span.output}\n[... {span.output_skipped:,} characters were not kept ...]\n{span.output_end}"
    is_start = span.output_end is None and len(span.output or "") == RESULT_CHARACTERS
    return (span.output or "") + (span.output_end or "") + "\n[... any more was not kept]" * is_start


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
