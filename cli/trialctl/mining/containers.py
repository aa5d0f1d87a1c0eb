"""The container in which a repository is mined: an image, its Dockerfile or its devcontainer."""

import json
import posixpath
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import json5
import msgspec

from ledgerd.errors import BadInput
from ledgerd.repositories.git import EXECUTABLE, LINK, SUBMODULE, Git
from ledgerd.study.settings import ImageTable
from ledgerd.text.toml import convert, decode_text
from ledgerd_contracts.environments import Entry
from trialctl.study import dockerfiles
from trialctl.study.images import WORKSPACE

IMAGE_FOLDER = "image"  # In the study.
DOCKERFILE = f"{IMAGE_FOLDER}/Dockerfile"
MAX_TEXT_BYTES = 2**20
_DEVCONTAINER = re.compile(r"\.devcontainer(/([^/]+/)?devcontainer)?\.json")
# Such a folder holds what an image is made of. Any other may hold later versions of the code.
_FOR_THE_IMAGE = re.compile(r"(^|/)\.?(devcontainer|docker)(/|$)", re.I)
_CREATE_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")
_UNSUPPORTED = (
    *("features", "runArgs", "mounts", "privileged", "capAdd", "securityOpt"),
    *("initializeCommand", "postStartCommand"),
)

Command = str | list[str]


@dataclass(frozen=True)
class Container:
    source: str  # As it is shown to the user.
    table: ImageTable  # For the study's [setup].
    files: list[Entry] = field(default_factory=list)  # For IMAGE_FOLDER.
    commands: list[str] = field(default_factory=list)  # That prepare the project in it.
    unsupported: list[str] = field(default_factory=list)


class _Build(msgspec.Struct):
    dockerfile: str | None = None
    context: str | None = None
    args: dict[str, str] = {}
    target: str | None = None
    options: list[str] = []


class _Devcontainer(msgspec.Struct, rename="camel"):
    image: str | None = None
    build: _Build = msgspec.field(default_factory=_Build)
    docker_file: str | None = None  # These two are the older spelling.
    context: str = "."
    workspace_folder: str | None = None
    container_env: dict[str, str] = {}
    remote_env: dict[str, str | None] = {}
    container_user: str | None = None
    remote_user: str | None = None


def named_image(name: str) -> Container:
    return Container(name, _table("--image", image=name))


def from_dockerfile(git: Git, given: Path) -> Container:
    """What it copies is taken from the top of the repository, as by `docker build -f PATH .`."""
    path = given if given.is_file() else git.path / given
    text, resolved = _text(path), path.resolve()
    beside = resolved.parent.relative_to(git.path).as_posix() if resolved.is_relative_to(git.path) else "."
    at_top = _has_all(git, dockerfiles.sources(text), ".")
    return Container(
        str(given), _table(str(given), dockerfile=DOCKERFILE), _files(git, text, "." if at_top else beside)
    )


def devcontainers_of(git: Git) -> list[str]:
    """The usual one first."""
    found = filter(_DEVCONTAINER.fullmatch, git.tree("HEAD", [".devcontainer", ".devcontainer.json"]))
    return sorted(found, key=lambda each: (each != ".devcontainer/devcontainer.json", each.count("/"), each))


def from_devcontainer(git: Git, path: str) -> Container:
    label, folder = str(git.path / path), posixpath.dirname(path)
    try:
        written = json5.loads(_text(git.path / path))
        if msgspec.convert(written, dict[str, Any]).get("dockerComposeFile"):
            raise BadInput(
                "it has a compose file, which ledgerd does not run. Give --dockerfile or --image.", file=label
            )
        workdir = _expanded(msgspec.convert(written, _Devcontainer).workspace_folder, git, WORKSPACE)
        written = _expanded(written, git, workdir or WORKSPACE)
        it = msgspec.convert(written, _Devcontainer)
        commands = [line for key in _CREATE_COMMANDS for line in _lines(written.get(key))]
    except (ValueError, RecursionError) as error:
        raise BadInput(f"this is no valid devcontainer.json: {error}.", file=label) from None
    unsupported = [key for key in _UNSUPPORTED if written.get(key)] + ["build.options"] * bool(it.build.options)
    variables = {name: value for name, value in (it.container_env | it.remote_env).items() if value is not None}
    additions = [f"ENV {name}={json.dumps(value, ensure_ascii=False)}" for name, value in variables.items()]
    if (user := it.remote_user or it.container_user) and "features" not in unsupported:  # One may make that user.
        additions.append(f"USER {user}")
    if name := it.build.dockerfile or it.docker_file:
        text = _text(git.path / folder / name)
    elif not it.image:
        raise BadInput("it names neither an `image` nor a `build.dockerfile`.", file=label)
    elif additions:
        text = f"FROM {it.image}\n"
    else:
        return Container(path, _table(label, image=it.image, workdir=workdir), [], commands, unsupported)
    target = it.build.target
    if additions:
        text, target = "\n".join([text.rstrip(), *[f"FROM {target}"] * bool(target), *additions, ""]), None
    table = _table(label, dockerfile=DOCKERFILE, target=target, build_args=it.build.args, workdir=workdir)
    context = posixpath.normpath(posixpath.join(folder, it.build.context or it.context))
    return Container(path, table, _files(git, text, context), commands, unsupported)


def _expanded(value: Any, git: Git, workdir: str) -> Any:
    """None of this machine's variables is read, since they may hold keys."""
    if isinstance(value, dict):
        return {key: _expanded(each, git, workdir) for key, each in value.items()}
    if isinstance(value, list):
        return [_expanded(each, git, workdir) for each in value]
    if not isinstance(value, str):
        return value
    value = re.sub(r"\$\{localEnv:\w+(?::([^}]*))?\}", lambda found: found[1] or "", value)
    value = re.sub(r"\$\{containerEnv:(\w+)(:[^}]*)?\}", r"${\1}", value)
    value = re.sub(r"\$\{(local|container)WorkspaceFolder\}", lambda _: workdir, value)
    return re.sub(r"\$\{(local|container)WorkspaceFolderBasename\}", lambda _: git.path.name, value)


def _lines(written: object) -> list[str]:
    """Raises ValueError."""
    given = msgspec.convert(written, Command | dict[str, Command] | None)
    commands = given.values() if isinstance(given, dict) else [given]
    return [each if isinstance(each, str) else shlex.join(each) for each in commands if each]


def _table(source: str, **keys: object) -> ImageTable:
    try:
        return convert(keys, ImageTable)
    except BadInput as error:
        raise BadInput(f"{source}: {error.message}") from None


def _text(path: Path) -> str:
    try:
        if not path.is_file() or path.stat().st_size > MAX_TEXT_BYTES:
            raise BadInput(f"this is no file, or one of more than {MAX_TEXT_BYTES >> 20} MB.", file=str(path))
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise BadInput(f"it cannot be read: {error.strerror}.", file=str(path)) from None


def _has_all(git: Git, sources: list[str], folder: str) -> bool:
    paths = [posixpath.relpath(each, folder) for each in git.tree("HEAD", [folder])]
    return all(any(map(dockerfiles.Patterns([each]).cover, paths)) for each in sources if not re.search(r"[*?]", each))


def _files(git: Git, dockerfile: str, context: str) -> list[Entry]:
    """The Dockerfile, and what it copies from a folder other than the top, where each case's own commit serves."""
    own, sources = [Entry("Dockerfile", data=dockerfile.encode())], dockerfiles.sources(dockerfile)
    if context == "." or not sources:
        return own
    if context.startswith(("..", "/")) or not _FOR_THE_IMAGE.search(context):
        raise BadInput(
            f"This Dockerfile copies `{sources[0]}`, which is not at the top of the repository. Give --dockerfile a "
            "copy whose paths start there, so that each case's image can be built from that case's own commit."
        )
    wanted = dockerfiles.Patterns(sources)
    tree = {posixpath.relpath(path, context): each for path, each in git.tree("HEAD", [context]).items()}
    tree = {path: each for path, each in tree.items() if wanted.cover(path) and each.mode not in (LINK, SUBMODULE)}
    found = zip(tree.items(), git.blobs([each.id for each in tree.values()]), strict=True)
    return [*(Entry(path, data=data or b"", executable=each.mode == EXECUTABLE) for (path, each), data in found), *own]
