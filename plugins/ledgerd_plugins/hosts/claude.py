"""The `claude` host: Claude Code, with its own retries off and every request through the gateway."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches

from msgspec.structs import replace

from ledgerd_contracts import Attempt, Cause, Evidence, HostClass, Loading, Place, Program, Setup, SetupError, hookimpl
from ledgerd_plugins import answer_schemas
from ledgerd_plugins.hosts import agent_clis
from ledgerd_plugins.streams.claude import ClaudeStream

FAMILIES = ("haiku", "sonnet", "opus")
_USUAL_TOOLS = ("Agent", "Read", "Glob", "Grep", "Edit", "Write", "Bash", "Skill")
_SERVER_TOOLS = ("WebSearch", "WebFetch")
_FIXED_ARGUMENTS = (
    *("-p", "--verbose", "--output-format", "stream-json", "--permission-mode", "dontAsk"),
    *("--setting-sources", "project", "--settings", "{}", "--strict-mcp-config", "--mcp-config", '{"mcpServers":{}}'),
    *("--no-chrome", "--no-session-persistence"),
)
_FIXED_VARIABLES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
}
_PATIENCE = {
    "API_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(agent_clis.PATIENCE_MS),
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "API_FORCE_IDLE_TIMEOUT": "0",
}
_INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md")
_SETTINGS = (".claude/settings.json", ".claude/hooks/")
_WHERE_IT_LOOKS = "CLAUDE.md, or else AGENTS.md, .claude/skills/NAME/SKILL.md, .claude/agents and .claude/settings.json"


class ClaudeOptions(agent_clis.CliOptions):
    tools: tuple[str, ...] = _USUAL_TOOLS
    max_turns: int | None = None


class Claude(agent_clis.AgentCli[ClaudeOptions]):
    name = "claude"
    version = "1"
    options_type = ClaudeOptions
    default_provider = "anthropic"
    stream = ClaudeStream()
    permission_options = ("tools",)
    answer_tools = frozenset({"StructuredOutput"})
    login_file = ".claude/.credentials.json"

    @classmethod
    def check(cls, setup: Setup[ClaudeOptions]) -> None:
        if setup.provider_api != "anthropic":
            raise SetupError('it needs a provider with api = "anthropic".', "provider")
        if setup.model in FAMILIES:
            raise SetupError(
                f"`{setup.model}` is an alias, whose meaning changes. Give the model's full name.", "model"
            )
        if any(tool in _SERVER_TOOLS for tool in setup.options.tools):
            raise SetupError("the sandbox has no network, so the web tools cannot work.", "tools")
        for tool in setup.options.tools:
            if tool not in _USUAL_TOOLS and (meant := get_close_matches(tool.capitalize(), _USUAL_TOOLS, 1, 0.8)):
                raise SetupError(f"it has no tool `{tool}`. Did you mean `{meant[0]}`?", "tools")
        if setup.options.max_turns is not None and setup.options.max_turns < 1:
            raise SetupError("`max_turns` must be at least 1.", "max_turns")
        answer_schemas.answer_format(setup.options.answer_schema)
        if setup.contained and setup.program and "--tools" not in setup.program.describe("--help"):
            raise SetupError("this version has no switch for its tools, so it cannot be contained.", "contained")

    @classmethod
    def loading(cls, setup: Setup[ClaudeOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        present = [files[each] for each in _INSTRUCTIONS if each in files]
        if (
            path == "AGENTS.md"
            and present
            and not any(re.search(rb"(?:^|\s)@[./]*AGENTS\.md", each) for each in present)
        ):
            raise SetupError("it ignores AGENTS.md in a workspace that has a CLAUDE.md, unless that says @AGENTS.md.")
        if path in (*_INSTRUCTIONS, "AGENTS.md"):
            return Loading.ALWAYS
        if path.startswith(_SETTINGS):
            return Loading.SETTINGS
        if path.startswith((".claude/rules/", ".claude/commands/")):
            return Loading.IF_READ
        is_subagent = path.startswith(".claude/agents/") and path.endswith(".md")
        loading = Loading.BY_DESCRIPTION if is_subagent else agent_clis.skill_loading(path, files, [".claude/skills"])
        if loading and (tool := "Agent" if is_subagent else "Skill") not in setup.options.tools:
            raise SetupError(f"it offers `{path}` only if `tools` includes {tool}.")
        return loading or agent_clis.ordinary_file(path, "CLAUDE.md", _WHERE_IT_LOOKS)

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

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        evidence = await super().run(prompt, attempt)
        # The gateway knows a model's other names. All that it cannot tell is that an extra model took over.
        served = [span.model or "" for span in evidence.spans if span.kind == "LLM" and span.parent_span_id is None]
        is_renamed = not self.setup.uses_login and not "".join(served[-1:]).startswith(self.setup.extra_models)
        if evidence.failure and evidence.failure.cause is Cause.WRONG_MODEL and is_renamed:
            return answer_schemas.held_to(self.setup.options.answer_schema, replace(evidence, failure=None))
        return evidence

    def program(self, prompt: str, place: Place) -> Program:
        # In a file, since one argument can hold only 128 KB.
        files = {"instructions.md": self.setup.instructions.encode()} if self.setup.instructions else {}
        return Program(self._argv(place), self._variables(place), prompt.encode(), files, self.stream.is_result)

    def _argv(self, place: Place) -> list[str]:
        setup, schema = self.setup, answer_schemas.answer_format(self.setup.options.answer_schema)
        tools = "" if setup.contained else ",".join(setup.options.tools)
        optional = {
            "--allowedTools": tools,
            "--append-system-prompt-file": setup.instructions and f"{place.home}/instructions.md",
            "--effort": setup.reasoning_effort,
            "--max-turns": setup.options.max_turns,
            "--json-schema": schema and json.dumps(schema),
        }
        given = [word for flag, value in optional.items() if value for word in (flag, str(value))]
        return [self.path, *_FIXED_ARGUMENTS, f"--model={setup.model}", "--tools", tools, *given]

    def _variables(self, place: Place) -> dict[str, str]:
        setup = self.setup
        variables = _FIXED_VARIABLES | {"CLAUDE_CONFIG_DIR": f"{place.home}/.claude"}
        if not setup.own_output_limit:
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(setup.max_output_tokens)
        # Subagents ask for a family. Each must lead to a model that the plan allows.
        for family in FAMILIES:
            models = [each for each in (setup.model, *setup.extra_models) if family in each]
            variables[f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"] = models[0] if models else setup.model
        gateway = {"ANTHROPIC_BASE_URL": place.gateway_url, "ANTHROPIC_API_KEY": place.token}
        return variables if setup.uses_login else variables | gateway | _PATIENCE


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [Claude]
