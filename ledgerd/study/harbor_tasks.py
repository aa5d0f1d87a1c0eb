"""A Harbor task as a case. Its container's paths are renamed to the sandbox's, in all of its text alike."""

import hashlib
import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from ledgerd.errors import BadInput
from ledgerd.study.cases import CaseFile, case_of
from ledgerd.study.dockerfiles import Layout, layout_of, needs_container, require_plain_image
from ledgerd.study.folder import Folder
from ledgerd.study.inspect_samples import add_metadata
from ledgerd.study.trees import Trees, merged, workspace_path
from ledgerd.toml import TomlFile
from ledgerd_contracts import Case
from ledgerd_contracts.files import File, Tree

KEY = ("cases",)
USUAL_WORKDIR = "/app"
WORKSPACE = "/workspace"
# The `command` grader knows a Harbor task by this folder of judge/, and makes these two places.
TESTS_FOLDER = "harbor-tests"
_GRADING_PATHS = {"/tests": "/tmp/harbor/tests", "/logs/verifier": "/tmp/harbor/verifier"}

NOTE = (
    f"Harbor tasks run in the sandbox, not in their image: with this system's programs, no network, {WORKSPACE} as "
    "their working folder, and the study's time limits. They cannot be graded under --isolation none."
)
_CONTAINER_KEYS = {
    "environment": ("gpus", "tpu", "mcp_servers", "env", "skills_dir", "healthcheck", "allowed_hosts"),
    "verifier": ("env", "environment", "collect", "allowed_hosts"),
    "agent": ("allowed_hosts",),
}
_PATH_START = r"(?<![\w./~*})\]])"
_PATH_END = r"(?![\w>-]|\.\w)"
_OUTSIDE = re.compile(rf"{_PATH_START}/(?:app|data|etc|home|logs|mnt|opt|outputs?|root|srv|tmp|var)/[\w./-]*\w")
_DOWNLOAD = re.compile(
    r"^[^#\n]*?\b((?:apt-get|apt|apk|dnf|yum|pip3?|npm|conda|uv) +(?:-\S+ +)*(?:install|add|update|sync)\b|uvx\b"
    r"|(?:curl|wget|git clone)\b[^\n]{0,200}?https?://(?!localhost|127\.))",
    re.M,
)
_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+\s*", re.I)


class HarborTask:
    def __init__(self, folder: Folder, trees: Trees, path: str, parts: Mapping[str, str]) -> None:
        self._folder, self._trees, self._path, self._parts = folder, trees, path, parts
        self._settings_file = folder.label(parts.get("task.toml", path))
        text = folder.text(parts["task.toml"], KEY) if "task.toml" in parts else ""
        self._settings: dict[str, Any] = msgspec.to_builtins(TomlFile(self._settings_file, text).table)

    def case(self, name: str, shown: Collection[str], found: CaseFile) -> Case:
        self._require_plain_settings()
        label = self._folder.label(self._path)
        if "instruction.md" not in self._parts:
            raise BadInput("this Harbor task has no instruction.md. Add it.", file=label)
        tests, (workdir, files) = self._tests(), self._workspace()
        instruction = _CANARY.sub("", self._folder.text(self._parts["instruction.md"], KEY))
        renamed = {workdir: WORKSPACE}
        self._require_work_inside(instruction, tests, workdir)
        columns = {"id": name, "prompt": _with_paths(instruction, renamed)}
        add_metadata(columns, self._section("metadata"))
        try:
            case = case_of(columns, 0, shown)
        except ValueError as error:
            raise BadInput(str(error), file=label) from None
        hidden = self._parts.keys() & {"tests", "solution", "task.toml"}
        found.judge_only += [self._folder.locate(self._parts[part], KEY) for part in sorted(hidden)]
        found.notes += [NOTE] * (NOTE not in found.notes)
        return msgspec.structs.replace(
            case,
            workspace={path: self._rewritten(file, renamed) for path, file in files.items()},
            judge={
                f"{TESTS_FOLDER}/{path}": self._rewritten(file, renamed | _GRADING_PATHS)
                for path, file in tests.items()
            },
        )

    def _section(self, name: str) -> dict[str, Any]:
        section = self._settings.get(name, {})
        if not isinstance(section, dict):
            raise BadInput(f"`{name}` must be a table.", file=self._settings_file)
        return section

    def _require_plain_settings(self) -> None:
        causes = [
            f"it sets `{name}.{key}`"
            for name, keys in _CONTAINER_KEYS.items()
            for key in keys
            if self._section(name).get(key)
        ]
        causes += ["it has several `steps`"] * bool(self._settings.get("steps"))
        causes += ["it is not for Linux"] * (str(self._section("environment").get("os", "linux")).lower() != "linux")
        causes += ["its verifier is `separate`"] * (self._section("verifier").get("environment_mode") == "separate")
        if causes:
            raise needs_container(causes[0], self._settings_file)
        if image := self._section("environment").get("docker_image"):
            require_plain_image(str(image), self._settings_file)

    def _tests(self) -> Tree:
        source = self._parts.get("tests")
        tests = self._trees.read(source, ".", KEY, for_agent=False) if source else {}
        if "test.sh" not in tests:
            raise BadInput("this Harbor task has no tests/test.sh. Add it.", file=self._folder.label(self._path))
        file = self._folder.label(f"{source}/test.sh")
        script = self._folder.read(f"{source}/test.sh", KEY).decode(errors="replace")
        if "\r\n" in script:
            raise BadInput("this script has Windows line ends, which bash cannot run. Save it with LF.", file=file)
        if download := _DOWNLOAD.search(script):
            cause = f"its tests download with `{download[1].split()[0]}`, and the sandbox has no network"
            raise needs_container(cause, file, script.count("\n", 0, download.end()) + 1)
        return tests

    def _workspace(self) -> tuple[str, Tree]:
        source = self._parts.get("environment")
        context = self._trees.read(source, ".", KEY) if source else {}
        for name in context:
            if re.fullmatch(r"(docker-)?compose\.ya?ml|\.dockerignore", name):
                raise needs_container(f"it has a {name}", self._folder.label(f"{source}/{name}"))
        file, layout = self._settings_file, Layout(None, {})
        if "Dockerfile" in context:
            file = self._folder.label(f"{source}/Dockerfile")
            layout = layout_of(self._folder.text(f"{source}/Dockerfile", KEY), file, context)
        workdir = posixpath.normpath(
            str(self._section("environment").get("workdir") or layout.workdir or USUAL_WORKDIR)
        )
        if not workdir.startswith("/") or workdir in ("/", "/tmp", "/usr", "/etc", "/tests", "/logs"):
            raise needs_container(f"it works in `{workdir}`, not in a folder of its own", file)
        if "Dockerfile" not in context:
            return workdir, context
        for path in layout.files:
            if not path.startswith(f"{workdir}/"):
                raise needs_container(f"it copies `{path}`, which is not inside its working folder {workdir}", file)
        files = {str(workspace_path(path[len(workdir) + 1 :], KEY)): each for path, each in layout.files.items()}
        return workdir, merged(files, key=KEY)

    def _require_work_inside(self, instruction: str, tests: Tree, workdir: str) -> None:
        """Only the workspace is kept for grading, so such a task could never pass."""
        for path in _OUTSIDE.findall(instruction):
            is_tested = any(path.encode() in self._trees.contents.get(each.sha256, b"") for each in tests.values())
            if is_tested and not f"{path}/".startswith(f"{workdir}/"):
                cause = f"it is about `{path}`, which is outside its working folder {workdir}"
                raise needs_container(cause, self._folder.label(self._parts["instruction.md"]))

    def _rewritten(self, file: File, renamed: Mapping[str, str]) -> File:
        data = self._trees.contents.get(file.sha256, b"\0")
        if b"\0" in data:  # A link, or a binary file, whose offsets must not move.
            return file
        data = _with_paths(data.decode(errors="surrogateescape"), renamed).encode(errors="surrogateescape")
        digest = hashlib.sha256(data).hexdigest()
        self._trees.contents[digest] = data
        return File(digest, file.executable)


def _with_paths(text: str, renamed: Mapping[str, str]) -> str:
    paths = "|".join(map(re.escape, renamed))
    return re.sub(f"{_PATH_START}({paths}){_PATH_END}", lambda match: renamed[match[1]], text)
