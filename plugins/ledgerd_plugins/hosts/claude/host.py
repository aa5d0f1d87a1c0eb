"""How Claude Code is checked and started."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property

from msgspec.structs import replace

from ledgerd_contracts import (
    Attempt,
    Cause,
    Evidence,
    Feature,
    FeatureUse,
    Loading,
    Models,
    Output,
    Place,
    Program,
    Setup,
    SetupError,
)
from ledgerd_contracts.streams import StreamReader
from ledgerd_plugins import answer_schemas
from ledgerd_plugins.hosts import agent_clis, hooks
from ledgerd_plugins.hosts.claude import loading, models, uses
from ledgerd_plugins.hosts.claude.options import PRINT, USUAL_TOOLS, ClaudeOptions, tools_of
from ledgerd_plugins.hosts.claude.project import Project
from ledgerd_plugins.streams.claude import ClaudeStream

_FURTHER_TOOLS = ("NotebookEdit", "ToolSearch", "Workflow", "Monitor", "WebFetch")
_NO_SERVERS = ("--strict-mcp-config", "--mcp-config", '{"mcpServers":{}}')
_FIXED_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
}
_OFF = dict.fromkeys(
    [f"CLAUDE_CODE_DISABLE_{each}" for each in ("REFUSAL_FALLBACK", "ADVISOR_TOOL", "FAST_MODE", "CRON")], "1"
)
_NO_OTHER_ROUTE = dict.fromkeys(["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"], "")
_PATIENCE = {
    "API_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "API_FORCE_IDLE_TIMEOUT": "0",
}
SERVER_START_MS = 120_000  # Or a slow server's tools would miss the first request. Its own timeout comes first.


class _ClaudeBase(agent_clis.AgentCli[ClaudeOptions]):
    """What its versions share."""

    name = "claude"
    npm_package = "@anthropic-ai/claude-code"
    options_type = ClaudeOptions
    default_provider = "anthropic"
    stream = ClaudeStream()
    permission_options = ("tools", "permission_mode")
    answer_tools = frozenset({"StructuredOutput"})
    login_file = ".claude/.credentials.json"

    @classmethod
    def check(cls, setup: Setup[ClaudeOptions]) -> None:
        if setup.provider_api != "anthropic":
            raise SetupError('it needs a provider with api = "anthropic".', "provider")
        for tool in setup.options.tools or ():
            if tool == "WebSearch":
                raise SetupError("WebSearch runs at the provider, where the cap cannot bound it.", "tools")
            if tool == "WebFetch" and not setup.network:
                raise SetupError(
                    "the sandbox has no network, so WebFetch cannot work. List its hosts in `network`.", "tools"
                )
            if tool not in USUAL_TOOLS and (meant := get_close_matches(tool.capitalize(), USUAL_TOOLS, 1, 0.8)):
                raise SetupError(f"it has no tool `{tool}`. Did you mean `{meant[0]}`?", "tools")
        if setup.options.max_turns is not None and setup.options.max_turns < 1:
            raise SetupError("`max_turns` must be at least 1.", "max_turns")
        answer_schemas.answer_format(setup.options.answer_schema)
        if setup.contained and setup.program and "--tools" not in setup.program.describe("--help"):
            raise SetupError("this version has no switch for its tools, so it cannot be contained.", "contained")

    async def login_problem(self, attempt: Attempt) -> str | None:
        output = await attempt.execute(Program([self.path, "auth", "status"], self._variables(attempt.place)))
        try:
            status = json.loads(b"\n".join(line.data for line in output.lines))
            confirmed = status["loggedIn"] is True and status["authMethod"] == "claude.ai"
        except (ValueError, LookupError, TypeError):
            return "`claude auth status` gave no status"
        if confirmed and not status.get("apiKeySource") and output.exit_code == 0:
            return None
        return (
            f"`claude auth status` gives the method {status.get('authMethod')!r} and key {status.get('apiKeySource')!r}"
        )

    def _home_files(self) -> dict[str, bytes]:
        # In a file, since one argument can hold only 128 KB.
        return {"instructions.md": self.setup.instructions.encode()} if self.setup.instructions else {}

    def _argv(self, place: Place, tools: Sequence[str] | None, allowed: Sequence[str]) -> list[str]:
        setup, schema = self.setup, answer_schemas.answer_format(self.setup.options.answer_schema)
        optional = {
            "--allowedTools": "" if setup.contained else ",".join(allowed),
            "--append-system-prompt-file": setup.instructions and f"{place.home}/instructions.md",
            "--effort": setup.reasoning_effort,
            "--max-turns": setup.options.max_turns,
            "--json-schema": schema and json.dumps(schema),
        }
        given = [word for flag, value in optional.items() if value for word in (flag, str(value))]
        only = ["--tools", ""] if setup.contained else [] if tools is None else ["--tools", ",".join(tools)]
        return [self.path, *PRINT, "--no-chrome", f"--model={setup.model}", *only, *given]

    def _variables(self, place: Place) -> dict[str, str]:
        setup = self.setup
        variables = _FIXED_VARIABLES | {"CLAUDE_CONFIG_DIR": f"{place.home}/.claude"}
        if not setup.own_output_limit:
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(setup.max_output_tokens)
        # Subagents ask for a family. Each must lead to a model that the plan allows.
        for family in models.FAMILIES:
            variables[f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"] = models.model_of(family, setup) or setup.model
        gateway = {"ANTHROPIC_BASE_URL": place.gateway_url, "ANTHROPIC_API_KEY": place.token}
        if setup.subscription:  # Either of the other two would go before the login.
            gateway |= {"CLAUDE_CODE_OAUTH_TOKEN": place.token, "ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": ""}
        return variables if setup.uses_login else variables | gateway | _PATIENCE


class ClaudeV1(_ClaudeBase):
    version = "1"

    @classmethod
    def loading(cls, setup: Setup[ClaudeOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        return loading.first_loading_of(setup, path, files)

    def program(self, prompt: str, place: Place) -> Program:
        tools = USUAL_TOOLS if self.setup.options.tools is None else self.setup.options.tools
        argv = [*self._argv(place, tools, tools), *_NO_SERVERS, "--no-session-persistence"]
        argv += ["--permission-mode", "dontAsk", "--setting-sources", "project", "--settings", "{}"]
        variables = self._variables(place) | {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
        return Program(argv, variables, prompt.encode(), self._home_files(), self.stream.is_result)

    def evidence(self, output: Output) -> Evidence:
        evidence = super().evidence(output)
        # The gateway knows a model's other names. All that it cannot tell is that an extra model took over.
        served = [span.model or "" for span in evidence.spans if span.kind == "LLM" and span.parent_span_id is None]
        took_over = "".join(served[-1:]).startswith(self.setup.extra_models)
        return evidence if took_over else _of_any_model(evidence, self.setup)


class Claude(_ClaudeBase):
    version = "2"
    earlier = (ClaudeV1,)
    correction = "It starts MCP servers and plugins, records how hooks end, and in edition 2 has all its own tools."
    takes_follow_ups = True

    @classmethod
    def check(cls, setup: Setup[ClaudeOptions]) -> None:
        super().check(setup)
        if setup.reasoning_effort and setup.program:
            listed = re.search(r"--effort <[^(]*\(([a-z, \n]+)\)", setup.program.describe("--help"))
            agent_clis.require_effort(setup.reasoning_effort, re.findall(r"\w+", listed[1]) if listed else ())

    @classmethod
    def models(cls, setup: Setup[ClaudeOptions]) -> Models:
        return models.models_of(setup)

    @classmethod
    def loading(cls, setup: Setup[ClaudeOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        return loading.loading_of(setup, path, files)

    @classmethod
    def features(cls, setup: Setup[ClaudeOptions]) -> Sequence[Feature]:
        project = Project(setup.files)
        features = list(project.features())
        # It falls back to its usual effort without a word, also where the model has no such level.
        if effort := setup.reasoning_effort or project.setting("effortLevel"):
            path = "" if setup.reasoning_effort else next(e.path for e in project.settings if "effortLevel" in e.table)
            features.append(Feature("effort", str(effort), path, str(effort), f'"effort":{json.dumps(effort)}'))
        # In a mode of the study's choosing, the project's own rules decide.
        return [dataclasses.replace(each, inert="") for each in features] if setup.options.permission_mode else features

    @classmethod
    def switched_off(cls, setup: Setup[ClaudeOptions]) -> Mapping[str, str]:
        if setup.contained:
            return {"every tool": "the agent is contained"}
        off = dict.fromkeys(["WebSearch", "the advisor", "fast mode"], "the cap cannot bound what the provider charges")
        off |= {} if setup.network else {"WebFetch": "the arm has no `network`"}
        off |= dict.fromkeys(["scheduled tasks", "questions to the user"], "nobody is there, and an attempt has an end")
        off |= {"another model after a refusal": "a refusal counts as this model's"}
        if (tools := tools_of(setup)) is not None:
            why = "`tools` says so" if setup.options.tools is not None else "edition 2 has them"
            off[f"tools other than {', '.join(tools)}" if tools else "every built-in tool"] = why
        if not setup.own_tools:
            off["background tasks"] = "edition 2 has them"
        if lacking := [family for family in models.FAMILIES if not models.model_of(family, setup)]:
            off[f"subagents on {', '.join(lacking)}"] = "they run on the main model unless `extra_models` has theirs"
        return off

    @cached_property
    def _project(self) -> Project:
        return Project(self.setup.files)

    def program(self, prompt: str, place: Place) -> Program:
        return self._turn(prompt, place)

    def follow_up(self, prompt: str, place: Place) -> Program:
        return self._turn(prompt, place, "--continue")

    def evidence(self, output: Output) -> Evidence:
        """A skill or a command may name a model of its own, and the gateway holds each to the plan."""
        return _of_any_model(super().evidence(output), self.setup)

    def uses(self, outputs: Sequence[Output]) -> Iterator[FeatureUse]:
        return (use for output in outputs for use in uses.uses_in(output, self._project))

    async def try_features(self, attempt: Attempt) -> Sequence[FeatureUse]:
        project, place, found = self._project, attempt.place, list[FeatureUse]()
        if project.settings:
            output = await attempt.execute(Program([self.path, "doctor"], self._variables(place), timeout_s=60))
            found += uses.faults_in_settings(output, project)
        for hook in (each for each in project.hooks if each.command and not each.problem):
            folders = {
                "CLAUDE_PROJECT_DIR": place.workspace,
                "CLAUDE_PLUGIN_ROOT": f"{place.workspace}/{hook.plugin_root or '.'}",
                "CLAUDE_PLUGIN_DATA": place.home,
                "CLAUDE_ENV_FILE": f"{place.home}/hook-variables",
            }
            found.append(await hooks.try_hook(hook, project.files, attempt, project.variables | folders))
        return found

    def _turn(self, prompt: str, place: Place, *more: str) -> Program:
        setup, project, tools = self.setup, self._project, tools_of(self.setup)
        # People approve what their agent asks for. Only our sandbox makes it safe to approve everything.
        is_unasked = setup.own_tools and place.sandboxed and not setup.contained
        mode = setup.options.permission_mode or ("bypassPermissions" if is_unasked else "dontAsk")
        allowed = [*((*USUAL_TOOLS, *_FURTHER_TOOLS) if tools is None else tools)]
        allowed += [each.offered_as.removesuffix("__") for each in project.servers]
        argv = self._argv(place, tools, () if setup.options.permission_mode else allowed)
        argv += ["--disallowedTools", "WebSearch" if setup.network else "WebSearch,WebFetch", "--permission-mode", mode]
        argv += ["--setting-sources", "project,local", "--settings", f"{place.home}/ledgerd-settings.json"]
        argv += [word for each in project.plugins for word in ("--plugin-dir", f"{place.workspace}/{each.root}")]
        argv += ["--include-hook-events", *(_NO_SERVERS if setup.contained else ()), *more]
        fixed = self._variables(place) | _OFF | _NO_OTHER_ROUTE
        usual = {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(SERVER_START_MS)}
        usual |= {"IS_SANDBOX": "1"} if place.sandboxed else {}  # Or as root it would refuse that mode.
        if not setup.own_tools:
            usual["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
        elif setup.model.startswith("claude-") and tools is None:
            usual["ENABLE_TOOL_SEARCH"] = "true"  # Its default, except behind a gateway.
        # These go before the project's own, which could lead it past the gateway or into a sandbox that cannot nest.
        settings = {"env": fixed, "apiKeyHelper": "", "skipWebFetchPreflight": True}
        settings |= {"sandbox": {"enabled": False}} if place.sandboxed else {}
        files = self._home_files() | {"ledgerd-settings.json": json.dumps(settings).encode()}
        logs = uses.LOG_FOLDER if project.servers else None
        end = _Ending(self.stream)
        return Program(argv, fixed | usual, prompt.encode(), files, end.is_last_line, None, logs, end.has_answered)


class _Ending:
    """Once it has had a task in the background, a result may be followed by another turn."""

    def __init__(self, stream: StreamReader) -> None:
        self._stream = stream
        self._had_a_task = self._has_answered = False

    def is_last_line(self, line: bytes) -> bool:
        self._had_a_task |= b'"subtype":"background_tasks_changed"' in line
        return not self._had_a_task and self._stream.is_result(line)

    def has_answered(self, line: bytes) -> bool:
        """It holds its results back for subagents, so then only commands are left, such as a server that never ends."""
        self._has_answered = self._stream.is_result(line) or (self._has_answered and b'"subtype":"init"' not in line)
        return self._has_answered


def _of_any_model(evidence: Evidence, setup: Setup[ClaudeOptions]) -> Evidence:
    is_about_model = evidence.failure and evidence.failure.cause is Cause.WRONG_MODEL
    return replace(evidence, failure=None) if is_about_model and not setup.uses_login else evidence
