"""How Gemini CLI is checked and started."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from posixpath import basename

from ledgerd_contracts import Attempt, Feature, FeatureUse, Loading, Models, Output, Place, Program, Setup, SetupError
from ledgerd_plugins.hosts import agent_clis, declarations
from ledgerd_plugins.hosts.agent_clis import CliOptions
from ledgerd_plugins.hosts.declarations import Document, Table
from ledgerd_plugins.hosts.gemini import uses
from ledgerd_plugins.hosts.gemini.project import SETTINGS, Project
from ledgerd_plugins.streams.gemini import GeminiStream

# It has no command that tells these, so a test holds them against the CLI itself.
PRO, FLASH, FLASH_LITE = "gemini-3.1-pro-preview-customtools", "gemini-3.8-flash", "gemini-3.5-flash-lite"
ALIASES = {"auto": PRO, "pro": PRO, "flash": FLASH, "flash-lite": FLASH_LITE}
REPLACED = {"gemini-3-pro-preview": PRO, "gemini-3.5-flash": FLASH, "gemini-3.1-flash-lite": FLASH_LITE}
# For its own subagents, and for compressing a long session, mending an edit and noticing a loop.
_HELPERS = (PRO, FLASH, FLASH_LITE, "gemini-3-flash-preview")
_EFFORTS = ("minimal", "low", "medium", "high")
_WEB_TOOLS = ("google_web_search", "web_fetch")
_FIXED_VARIABLES = {
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_TELEMETRY_ENABLED": "false",
    "GEMINI_SANDBOX": "false",
    "SHLVL": "1",  # As in a terminal. Without it, bash takes a hook for a remote login, and skips BASH_ENV.
    "GEMINI_API_HEADERS_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
}
_SKILLS = (".gemini/skills", ".agents/skills")
_VARIABLE_FILES = (".gemini/.env", ".env")
_WHERE_IT_LOOKS = (
    "GEMINI.md, and under .gemini: skills/NAME/SKILL.md, agents/NAME.md, commands/NAME.toml and settings.json"
)
_NOT_FROM_A_WORKSPACE = {
    ".mcp.json": f"It takes MCP servers from `mcpServers` in {SETTINGS}.",
    ".gemini/policies/": f"It takes no policies from a workspace. Use `tools.exclude` or a hook in {SETTINGS}.",
    ".gemini/extensions/": "It takes no extensions from a workspace. Give the arm their servers, hooks and skills.",
}


class Gemini(agent_clis.AgentCli[CliOptions]):
    name = "gemini"
    npm_package = "@google/gemini-cli"
    version = "1"
    options_type = CliOptions
    default_provider = "gemini"
    own_max_output_tokens = 65_536
    least_request_bytes = 50_000
    stream = GeminiStream()
    answer_tools = frozenset()
    takes_follow_ups = True

    @classmethod
    def models(cls, setup: Setup[CliOptions]) -> Models:
        project = Project(setup.files)
        written = setup.model or next(iter(project.listed("model.name")), "auto")
        named = tuple((ALIASES | REPLACED).get(each, each) for each in project.named_models())
        main = ALIASES.get(written, written)
        return Models(main, named, _HELPERS if main.startswith("gemini-") and not setup.contained else ())

    @classmethod
    def check(cls, setup: Setup[CliOptions]) -> None:
        if not any(each.name == "generate-content" for each in setup.dialects) and setup.provider_api != "gemini":
            raise SetupError('it needs a provider with api = "gemini".', "provider")
        if other := REPLACED.get(setup.model):
            raise SetupError(
                f"it asks for `{other}` in place of `{setup.model}`. Name that model, or another.", "model"
            )
        if setup.options.answer_schema is not None:
            raise SetupError("it cannot hold an answer to a schema. Use the `json-schema` grader.", "answer_schema")
        if setup.reasoning_effort not in (None, *_EFFORTS):
            raise SetupError(f"it takes {', '.join(_EFFORTS)}.", "reasoning_effort")
        if setup.reasoning_effort and setup.model.startswith("gemini-2"):
            raise SetupError(f"`{setup.model}` has no levels of thinking.", "reasoning_effort")

    @classmethod
    def loading(cls, setup: Setup[CliOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        project = Project(files)
        names = [*project.listed("context.fileName"), "GEMINI.md"]
        imported = b"\n".join(files.get(name, b"") for name in names)
        if path in names or re.search(rb"(?<!\S)@(\./)?%s(?!\S)" % re.escape(path.encode()), imported):
            return Loading.ALWAYS
        if path in (SETTINGS, ".geminiignore", _VARIABLE_FILES[0]) or path.startswith(".gemini/hooks/"):
            return Loading.SETTINGS
        if any(path == each.path for each in project.subagents):
            return Loading.BY_DESCRIPTION
        if path.startswith(".gemini/commands/"):
            return _command_loading(path, files)
        if path == ".gemini/system.md":
            return _system_prompt_loading(files)
        for place, advice in _NOT_FROM_A_WORKSPACE.items():
            if path.startswith(place):
                raise SetupError(f"it ignores `{path}`. {advice}")
        if loading := agent_clis.skill_loading(path, files, _SKILLS):
            if loading is Loading.BY_DESCRIPTION and "name" not in declarations.front_matter(files[path]):
                raise SetupError(f"it skips `{path}`, whose front matter has no `name`.")
            return loading
        if path.encode() in files.get(SETTINGS, b"") or (basename(path) in names and not path.startswith(".")):
            return Loading.IF_READ
        if path == "AGENTS.md":
            raise SetupError(f"it reads AGENTS.md only if `context.fileName` in {SETTINGS} names it.")
        return agent_clis.ordinary_file(path, "GEMINI.md", _WHERE_IT_LOOKS)

    @classmethod
    def features(cls, setup: Setup[CliOptions]) -> Sequence[Feature]:
        return list(Project(setup.files).features())

    @classmethod
    def switched_off(cls, setup: Setup[CliOptions]) -> Mapping[str, str]:
        if setup.contained:
            return {"every tool": "the agent is contained"}
        return {
            **dict.fromkeys(_WEB_TOOLS, "the cap cannot bound what the provider charges"),
            "choosing a model for each prompt": "the plan names the model",
            "questions to the user": "nobody is there, and an attempt has an end",
        }

    @cached_property
    def _project(self) -> Project:
        return Project(self.setup.files)

    def program(self, prompt: str, place: Place) -> Program:
        return self._turn(prompt, place)

    def follow_up(self, prompt: str, place: Place) -> Program:
        return self._turn(prompt, place, "--resume", "latest")

    def uses(self, outputs: Sequence[Output]) -> Iterator[FeatureUse]:
        return uses.uses_in(outputs, self._project)

    async def try_features(self, attempt: Attempt) -> Sequence[FeatureUse]:
        project, place = self._project, attempt.place
        found = [await uses.try_hook(each, project, attempt) for each in project.hooks if not each.problem]
        if servers := [each for each in project.servers if not each.problem]:
            argv = [self.path, "mcp", "list"]
            output = await attempt.execute(Program(argv, _FIXED_VARIABLES, b"", self._home_files(place), timeout_s=120))
            said = output.text + output.stderr
            for server in (each for each in servers if re.search(rf" {re.escape(each.name)}: .*Disconnected", said)):
                found += filter(None, [await uses.why_not_connected(server, project, attempt)])
        return found

    def _turn(self, prompt: str, place: Place, *more: str) -> Program:
        project = self._project
        argv = [self.path, "--output-format", "stream-json", f"--model={self.setup.model}", "--approval-mode", "yolo"]
        variables = _FIXED_VARIABLES | {"GOOGLE_GEMINI_BASE_URL": place.gateway_url, "GEMINI_API_KEY": place.token}
        variables |= {"BASH_ENV": f"{place.home}/{uses.RECORDER_FILE}"} if project.hooks else {}
        variables |= {"GEMINI_DEBUG_LOG_FILE": f"{place.home}/{uses.DEBUG_LOG}"} if project.servers else {}
        files, logs = self._home_files(place), uses.LOG_FOLDER if project.hooks or project.servers else None
        # The hooks of a session's end run after its last line.
        is_last = None if any(each.event == "SessionEnd" for each in project.hooks) else self.stream.is_result
        return Program([*argv, *more], variables, prompt.encode(), files, is_last, log_folder=logs)

    def _home_files(self, place: Place) -> dict[str, bytes]:
        project = self._project
        # What a person would once have agreed to. Until then it skips a project's subagents without a word.
        accepted = {each.name: hashlib.sha256(project.files[each.path]).hexdigest() for each in project.subagents}
        return {
            ".gemini/settings.json": json.dumps(self._settings()).encode(),
            ".gemini/acknowledgments/agents.json": json.dumps({place.workspace: accepted}).encode(),
            uses.RECORDER_FILE: uses.RECORDER,
            f"{uses.LOG_FOLDER}/made": b"",
            **({".gemini/GEMINI.md": self.setup.instructions.encode()} if self.setup.instructions else {}),
        }

    def _settings(self) -> Table:
        setup = self.setup
        thinking = {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": str(setup.reasoning_effort).upper()}}}
        effort = [{"match": {"model": setup.model}, "modelConfig": thinking}] if setup.reasoning_effort else []
        return {
            "general": {
                **dict.fromkeys(["enableAutoUpdate", "enableAutoUpdateNotification", "retryFetchErrors"], False),
                "maxAttempts": 1,
            },
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "tools": {"core": []} if setup.contained else {"exclude": _WEB_TOOLS},
            "modelConfigs": {"customOverrides": effort},
        }


def _command_loading(path: str, files: Mapping[str, bytes]) -> Loading:
    """Only a prompt that starts with its name sends it. The model is never told of it."""
    if not path.endswith(".toml"):
        raise SetupError(f"it ignores `{path}`. A command is a .toml file with a `prompt`.")
    command = Document.read(path, files)
    if problem := command.problem or ("" if isinstance(command.table.get("prompt"), str) else "it has no `prompt`"):
        raise SetupError(f"it skips `{path}`: {problem}.")
    return Loading.IF_READ


def _system_prompt_loading(files: Mapping[str, bytes]) -> Loading:
    if not any(b"GEMINI_SYSTEM_MD" in files.get(each, b"") for each in _VARIABLE_FILES):
        raise SetupError(f"it reads .gemini/system.md only if {_VARIABLE_FILES[0]} has GEMINI_SYSTEM_MD=true.")
    return Loading.IF_READ if b"${" in files[".gemini/system.md"] else Loading.ALWAYS  # It fills those in.
