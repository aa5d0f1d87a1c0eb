"""The `codex` host: Codex, with its own retries off and every request through the gateway."""

import json
from collections.abc import Mapping

from ledgerd_contracts import Attempt, HostClass, Loading, Place, Program, Setup, SetupError, hookimpl
from ledgerd_plugins import answer_schemas
from ledgerd_plugins.hosts import agent_clis
from ledgerd_plugins.hosts.agent_clis import CliOptions
from ledgerd_plugins.streams.codex import CodexStream

_FIXED_ARGUMENTS = (
    *("exec", "--json", "--ephemeral", "--strict-config", "--ignore-user-config", "--ignore-rules"),
    "--skip-git-repo-check",
)
_FIXED_SETTINGS = (
    'approval_policy="never"',
    'web_search="disabled"',
    "analytics.enabled=false",
    "project_doc_max_bytes=1000000",  # By default it cuts AGENTS.md off at 32 KB.
    'shell_environment_policy.exclude=["CODEX_API_KEY"]',
)
# Codex exits on a feature that it does not know, so only those that it lists are switched off.
_ALWAYS_OFF = ("plugins", "unbounded_connection_retries", "omit_skill_descriptions", "image_generation", "apps")
_TOOL_FEATURES = ("shell_tool", "unified_exec", "multi_agent", "view_image")
_FURTHER_TOOL_FEATURES = ("goals", "sleep_tool", "tool_suggest", "browser_use", "computer_use", "hooks")
_WHERE_IT_LOOKS = "AGENTS.md and .agents/skills/NAME/SKILL.md"
MAX_ARGUMENT_BYTES = 120_000


class Codex(agent_clis.AgentCli[CliOptions]):
    name = "codex"
    version = "1"
    options_type = CliOptions
    stream = CodexStream()
    answer_tools = frozenset()
    login_file = ".codex/auth.json"

    @classmethod
    def check(cls, setup: Setup[CliOptions]) -> None:
        if setup.provider_api != "openai":
            raise SetupError('it needs a provider with api = "openai".', "provider")
        if len(_toml_text(setup.instructions).encode()) > MAX_ARGUMENT_BYTES:
            raise SetupError(f"it takes at most {MAX_ARGUMENT_BYTES:,} bytes of instructions.", "instructions")
        answer_schemas.answer_format(setup.options.answer_schema)
        features = _features(setup)
        if setup.contained and (lacking := [each for each in _TOOL_FEATURES if each not in features]):
            raise SetupError(f"this version has no switch `{lacking[0]}`, so it cannot be contained.", "contained")

    @classmethod
    def loading(cls, setup: Setup[CliOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        if path == "AGENTS.md" and "AGENTS.override.md" in files:
            raise SetupError("it ignores AGENTS.md in a workspace that has an AGENTS.override.md.")
        if path in ("AGENTS.md", "AGENTS.override.md"):
            return Loading.ALWAYS
        if path in (".codex/config.toml", ".codex/hooks.json") or path.startswith(".codex/hooks/"):
            return Loading.SETTINGS
        loading = agent_clis.skill_loading(path, files, [".agents/skills", ".codex/skills"])
        if loading is Loading.BY_DESCRIPTION and files[path].startswith(b"\xef\xbb\xbf"):
            raise SetupError(f"it skips `{path}`, which starts with a byte-order mark. Save it as plain UTF-8.")
        return loading or agent_clis.ordinary_file(path, "AGENTS.md", _WHERE_IT_LOOKS)

    async def login_problem(self, attempt: Attempt) -> str | None:
        output = await attempt.execute(Program([self.path, "login", "status"], self._variables(attempt.place)))
        said = b"\n".join(line.data for line in output.lines).decode(errors="replace") + output.stderr
        confirmed = output.exit_code == 0 and "Logged in using ChatGPT" in said
        return None if confirmed else "`codex login status` does not say that it is logged in using ChatGPT"

    def program(self, prompt: str, place: Place) -> Program:
        schema = answer_schemas.answer_format(self.setup.options.answer_schema)
        argv = [self.path, *_FIXED_ARGUMENTS, f"--model={self.setup.model}", *self._arguments(place)]
        argv += ["--output-schema", f"{place.home}/.codex/schema.json", "-"] if schema else ["-"]
        files = {".codex/schema.json": json.dumps(schema).encode()}  # Also makes the folder, which must exist.
        return Program(argv, self._variables(place), prompt.encode(), files, self.stream.is_result)

    def _arguments(self, place: Place) -> list[str]:
        setup, settings = self.setup, list(_FIXED_SETTINGS)
        if not setup.uses_login:
            settings += [
                'model_provider="trial"',
                f'model_providers.trial={{name="trial",base_url="{place.gateway_url}/v1",wire_api="responses",'
                'env_key="CODEX_API_KEY",request_max_retries=0,stream_max_retries=0,'
                f"stream_idle_timeout_ms={agent_clis.PATIENCE_MS}}}",
            ]
        texts = {"developer_instructions": setup.instructions, "model_reasoning_effort": setup.reasoning_effort}
        settings += [f"{name}={_toml_text(text)}" for name, text in texts.items() if text]
        off = [*_ALWAYS_OFF, *((*_TOOL_FEATURES, *_FURTHER_TOOL_FEATURES) if setup.contained else ())]
        return [
            *self._own_sandbox(place),
            *(word for feature in off if feature in _features(setup) for word in ("--disable", feature)),
            *(word for setting in settings for word in ("-c", setting)),
        ]

    def _own_sandbox(self, place: Place) -> list[str]:
        # Nested inside ours, Codex's sandbox silently runs no command at all.
        if place.sandboxed:
            return ["--sandbox", "danger-full-access"]
        if self.setup.contained:
            return ["--sandbox", "read-only"]
        repositories = (f"{place.workspace}/.git", f"{place.workspace.rpartition('/')[0]}/origin.git")
        return ["--sandbox", "workspace-write", *(word for each in repositories for word in ("--add-dir", each))]

    def _variables(self, place: Place) -> dict[str, str]:
        key = {} if self.setup.uses_login else {"CODEX_API_KEY": place.token}
        return {"CODEX_HOME": f"{place.home}/.codex", **key}


def _features(setup: Setup[CliOptions]) -> set[str]:
    listed = setup.program.describe("features", "list") if setup.program else ""
    return {line.split()[0] for line in listed.splitlines() if line.strip()}


def _toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [Codex]
