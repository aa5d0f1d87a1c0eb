"""The little of a Dockerfile that needs no container: a plain base, one working folder, and files copied into it."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from ledgerd.errors import BadInput
from ledgerd_contracts.files import Tree

PLAIN_IMAGES = ("ubuntu", "debian", "alpine", "python")
_PLAIN_IMAGE = re.compile(rf"(docker\.io/)?(library/)?({'|'.join(PLAIN_IMAGES)})([:@]\S+)?")
# Harbor replaces the image's command, and the others only describe it.
_WITHOUT_EFFECT = ("CMD", "LABEL", "MAINTAINER", "EXPOSE")


class Layout(NamedTuple):
    workdir: str | None
    files: Tree  # By absolute path.


def needs_container(cause: str, file: str, line: int | None = None) -> BadInput:
    advice = "Leave the task out, or make it do without; the operator can supply programs as an `environment`."
    message = f"this task needs its container, and ledgerd starts none: {cause}. {advice}"
    return BadInput(message, code="needs_container", file=file, line=line)


def require_plain_image(image: str, file: str, line: int | None = None) -> None:
    if not _PLAIN_IMAGE.fullmatch(image):
        raise needs_container(f"its image `{image[:80]}` is none of {', '.join(PLAIN_IMAGES)}", file, line)


def layout_of(text: str, file: str, context: Tree) -> Layout:
    workdir, has_base = None, False
    files: Tree = {}
    for line, word, rest in _instructions(text):
        if word in _WITHOUT_EFFECT:
            continue
        try:
            arguments = _arguments(rest) if word in ("FROM", "WORKDIR", "COPY") else []
            if word == "FROM" and arguments and not has_base:
                require_plain_image(next((each for each in arguments if not each.startswith("--")), ""), file, line)
                has_base = True
            elif word == "WORKDIR" and len(arguments) == 1 and "$" not in rest:
                workdir = posixpath.normpath(posixpath.join(workdir or "/", arguments[0]))
            elif word == "COPY" and len(arguments) > 1 and not re.search(r"^--|<<|\$", rest):
                for source in arguments[:-1]:
                    files |= _copied(context, source, posixpath.join(workdir or "/", arguments[-1]), files, workdir)
            else:
                raise needs_container(f"it has `{word} {rest[:60]}`", file, line)
        except ValueError as error:
            raise BadInput(f"this {word} cannot be followed: {error}.", file=file, line=line) from None
    return Layout(workdir, files)


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    meant = ((number, line) for number, line in lines if line and not line.startswith("#"))
    for number, line in meant:
        parts = [line]
        while parts[-1].endswith("\\"):
            parts[-1:] = [parts[-1][:-1], next(meant, (0, ""))[1]]
        word, rest, *_ = *" ".join(parts).split(maxsplit=1), "", ""
        yield number, word.upper(), rest.strip()


def _arguments(text: str) -> list[str]:
    return [str(each) for each in json.loads(text)] if text.startswith('["') else shlex.split(text)


def _copied(context: Tree, source: str, target: str, present: Tree, workdir: str | None) -> Tree:
    """A folder gives its contents. A file keeps its name if the target is a folder."""
    pattern, place = PurePosixPath(source.lstrip("/")).parts, posixpath.normpath(target)
    is_folder = target.endswith(("/", "/.")) or place == workdir or any(at.startswith(f"{place}/") for at in present)
    copied = {}
    for path, file in context.items():
        parts = path.split("/")
        if len(parts) >= len(pattern) and all(map(fnmatchcase, parts, pattern)):
            if file.link is not None:
                raise ValueError(f"`{path}` is a link. Replace it with a copy")
            copied[posixpath.join(place, *(parts[len(pattern) :] or parts[-1:] * is_folder))] = file
    if not copied:
        raise ValueError(f"environment/ has no file in `{source}`")
    return copied
