"""How Codex is checked and started."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from ledgerd_contracts import (
    Attempt,
    Feature,
    FeatureUse,
    Loading,
    Models,
    Output,
    Place,
    Program,
    Setup,
    SetupError,
    Use,
)
from ledgerd_plugins import answer_schemas
from ledgerd_plugins.hosts import agent_clis, hooks
from ledgerd_plugins.hosts.agent_clis import CliOptions
from ledgerd_plugins.hosts.codex import uses
from ledgerd_plugins.hosts.codex.project import CONFIG, HOOKS, Project
from ledgerd_plugins.streams.codex import CodexStream

_FIXED_SETTINGS = ('approval_policy="never"', 'web_search="disabled"', "analytics.enabled=false")
_WHOLE_INSTRUCTIONS = "project_doc_max_bytes=1000000"
OWN_INSTRUCTION_BYTES = 32 * 1024  # Where it cuts AGENTS.md off by default.
# Codex exits on a feature that it does not know, so only those that it lists are switched off.
_ALWAYS_OFF = ("unbounded_connection_retries", "omit_skill_descriptions", "image_generation", "apps")
_TOOL_FEATURES = ("shell_tool", "unified_exec", "multi_agent", "view_image")
_FURTHER_TOOL_FEATURES = ("goals", "sleep_tool", "tool_suggest", "browser_use", "computer_use", "hooks")
_WHERE_IT_LOOKS = (
    "AGENTS.md, .agents/skills/NAME/SKILL.md, and under .codex: config.toml, hooks.json and agents/NAME.toml"
)
MAX_ARGUMENT_BYTES = 120_000
_NEVER_DUE = "2100-01-01T00:00:00Z"  # Or it would try to renew a login that it does not have.


class _CodexBase(agent_clis.AgentCli[CliOptions]):
    """What its versions share."""

    name = "codex"
    npm_package = "@openai/codex"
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
        features = _switches(setup)
        if setup.contained and (lacking := [each for each in _TOOL_FEATURES if each not in features]):
            raise SetupError(f"this version has no switch `{lacking[0]}`, so it cannot be contained.", "contained")

    @classmethod
    def loading(cls, setup: Setup[CliOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        if path == "AGENTS.md" and "AGENTS.override.md" in files:
            raise SetupError("it ignores AGENTS.md in a workspace that has an AGENTS.override.md.")
        if path in ("AGENTS.md", "AGENTS.override.md"):
            return Loading.ALWAYS
        if path in (CONFIG, HOOKS) or path.startswith(".codex/hooks/"):
            return Loading.SETTINGS
        loading = agent_clis.skill_loading(path, files, [".agents/skills", ".codex/skills"])
        if loading is Loading.BY_DESCRIPTION and files[path].startswith(b"\xef\xbb\xbf"):
            raise SetupError(f"it skips `{path}`, which starts with a byte-order mark. Save it as plain UTF-8.")
        return loading or agent_clis.ordinary_file(path, "AGENTS.md", _WHERE_IT_LOOKS)

    async def login_problem(self, attempt: Attempt) -> str | None:
        output = await attempt.execute(Program([self.path, "login", "status"], self._variables(attempt.place)))
        said = output.text + output.stderr
        confirmed = output.exit_code == 0 and "Logged in using ChatGPT" in said
        return None if confirmed else "`codex login status` does not say that it is logged in using ChatGPT"

    def _program(
        self, prompt: str, place: Place, arguments: Sequence[str], settings: Sequence[str], off: Sequence[str]
    ) -> Program:
        setup, settings = self.setup, [*_FIXED_SETTINGS, *settings]
        if setup.subscription:
            settings += [f'chatgpt_base_url="{place.gateway_url}/account"', 'cli_auth_credentials_store="file"']
        if not setup.uses_login:
            login = "requires_openai_auth=true" if setup.subscription else 'env_key="CODEX_API_KEY"'
            settings += [
                'model_provider="trial"',
                f'model_providers.trial={{name="trial",base_url="{place.gateway_url}/v1",wire_api="responses",'
                f"{login},request_max_retries=0,stream_max_retries=0,"
                f"stream_idle_timeout_ms={agent_clis.PATIENCE_MS}}}",
            ]
        texts = {"developer_instructions": setup.instructions, "model_reasoning_effort": setup.reasoning_effort}
        settings += [f"{name}={_toml_text(text)}" for name, text in texts.items() if text]
        off = [*off, *_ALWAYS_OFF, *((*_TOOL_FEATURES, *_FURTHER_TOOL_FEATURES) if setup.contained else ())]
        schema = answer_schemas.answer_format(setup.options.answer_schema)
        argv = [
            *(
                self.path,
                "exec",
                "--json",
                "--skip-git-repo-check",
                f"--model={setup.model}",
                *self._own_sandbox(place),
            ),
            *(word for feature in off if feature in _switches(setup) for word in ("--disable", feature)),
            *(word for setting in settings for word in ("-c", setting)),
            *(["--output-schema", f"{place.home}/.codex/schema.json"] if schema else []),
            *(*arguments, "-"),
        ]
        files = {".codex/schema.json": json.dumps(schema).encode()}  # Also makes the folder, which must exist.
        files |= {".codex/auth.json": _stand_in_login(place.token)} if setup.subscription else {}
        return Program(argv, self._variables(place), prompt.encode(), files, self.stream.is_result)

    def _own_sandbox(self, place: Place) -> list[str]:
        # Nested inside ours, Codex's sandbox silently runs no command at all.
        if place.sandboxed:
            return ["--sandbox", "danger-full-access"]
        if self.setup.contained:
            return ["--sandbox", "read-only"]
        repositories = (f"{place.workspace}/.git", f"{place.workspace.rpartition('/')[0]}/origin.git")
        return ["--sandbox", "workspace-write", *(word for each in repositories for word in ("--add-dir", each))]

    def _variables(self, place: Place) -> dict[str, str]:
        key = {} if self.setup.uses_login or self.setup.subscription else {"CODEX_API_KEY": place.token}
        return {"CODEX_HOME": f"{place.home}/.codex", **key}


class CodexV1(_CodexBase):
    version = "1"

    def program(self, prompt: str, place: Place) -> Program:
        arguments = ("--ephemeral", "--strict-config", "--ignore-user-config", "--ignore-rules")
        settings = (_WHOLE_INSTRUCTIONS, 'shell_environment_policy.exclude=["CODEX_API_KEY"]')
        return self._program(prompt, place, arguments, settings, ["plugins"])


class Codex(_CodexBase):
    version = "2"
    earlier = (CodexV1,)
    correction = "It reads the project's settings, starts MCP servers, hooks and plugins, and its subagents work."
    takes_follow_ups = True

    @classmethod
    def check(cls, setup: Setup[CliOptions]) -> None:
        super().check(setup)
        if setup.reasoning_effort and (levels := _listed_models(setup).get(setup.model)):
            # It also passes on these two, which it does not list.
            agent_clis.require_effort(setup.reasoning_effort, ["none", "minimal", *levels])

    @classmethod
    def models(cls, setup: Setup[CliOptions]) -> Models:
        project = Project(setup.files)
        main = setup.model or str(project.config.table.get("model") or "")
        listed = [*_listed_models(setup)] if not main or (setup.own_tools and main.startswith("gpt-")) else []
        if not main and not listed:
            raise SetupError("this version does not say which model is its default. Give a `model`.", "model")
        main = main or listed[0]
        return Models(main, tuple(project.named_models()), tuple(listed) if setup.own_tools and main in listed else ())

    @classmethod
    def loading(cls, setup: Setup[CliOptions], path: str, files: Mapping[str, bytes]) -> Loading:
        project = Project(files)
        for prefix in (f"{each.root}/".removeprefix("./") for each in project.plugins):
            if loading := agent_clis.skill_loading(path, files, [f"{prefix}skills"]):
                return loading
            if prefix and path.startswith(prefix):
                return Loading.IF_READ
        if path.startswith(".codex/rules/") and path.endswith(".rules"):
            return Loading.SETTINGS
        is_named = any(path.removeprefix(".codex/").encode() in files.get(each, b"") for each in (CONFIG, HOOKS))
        if any(path == each.path for each in project.roles) or (is_named and path.startswith(".codex/")):
            return Loading.IF_READ
        if path == ".mcp.json" and not project.plugins:
            raise SetupError(f"it ignores `{path}`. It takes MCP servers from [mcp_servers.NAME] in {CONFIG}.")
        loading, limit = super().loading(setup, path, files), project.config.table.get("project_doc_max_bytes")
        limit = limit if isinstance(limit, int) else OWN_INSTRUCTION_BYTES
        if loading is Loading.ALWAYS and setup.own_tools and len(files[path]) > limit:
            raise SetupError(
                f"it reads only the first {limit:,} bytes of `{path}`. "
                f"Shorten it, or raise `project_doc_max_bytes` in {CONFIG}."
            )
        return loading

    @classmethod
    def features(cls, setup: Setup[CliOptions]) -> Sequence[Feature]:
        return list(Project(setup.files).features())

    @classmethod
    def switched_off(cls, setup: Setup[CliOptions]) -> Mapping[str, str]:
        if setup.contained:
            return {"every tool": "the agent is contained"}
        return {
            **dict.fromkeys(
                ["web search", "image generation", "fast mode"], "the cap cannot bound what the provider charges"
            ),
            "apps": "they run in a ChatGPT account, outside the gateway",
            "compaction at the provider": "it compacts through ordinary requests instead",
            "questions to the user": "nobody is there, and an attempt has an end",
            "omit_skill_descriptions": "with it, no request would show a skill's description",
        }

    @cached_property
    def _project(self) -> Project:
        return Project(self.setup.files)

    async def prepare(self, attempt: Attempt) -> None:
        for plugin in self._project.plugins:
            target = f"{attempt.place.home}/{uses.installed_at(plugin)}"
            await attempt.execute(
                Program(["/bin/sh", "-c", 'mkdir -p "$2" && cp -R "$1/." "$2"', "sh", plugin.root, target])
            )

    def program(self, prompt: str, place: Place) -> Program:
        return self._turn(prompt, place)

    def follow_up(self, prompt: str, place: Place) -> Program:
        return self._turn(prompt, place, "resume", "--last")

    def uses(self, outputs: Sequence[Output]) -> Iterator[FeatureUse]:
        return uses.uses_in(outputs, self._project)

    async def try_features(self, attempt: Attempt) -> Sequence[FeatureUse]:
        project, found = self._project, list[FeatureUse]()
        if CONFIG in project.files:
            # With no prompt it only reads its settings. Otherwise it would skip a key that it does not know.
            output = await attempt.execute(replace(self._turn("", attempt.place, "--strict-config"), timeout_s=60))
            if fault := re.search(r"Error loading config\.toml:\s*(?:\S+:\d+:\d+: )?(.*)", output.stderr):
                servers = [each for each in project.servers if f"mcp_servers.{each.name}" in output.stderr]
                label = (servers[0] if servers else Feature("settings", CONFIG, CONFIG, "")).label
                found.append(FeatureUse(label, Use.BROKEN, detail=fault[1][: hooks.DETAIL_CHARACTERS]))
        for hook in (each for each in project.hooks if each.command and not each.problem):
            found.append(await hooks.try_hook(hook, project.files, attempt, uses.hook_variables(hook, attempt.place)))
        return found

    def _turn(self, prompt: str, place: Place, *more: str) -> Program:
        setup, project = self.setup, self._project
        own_hooks, originals = uses.recorded_hooks(project, place)
        # What a person would once have agreed to: trusting the project, and installing its plugins.
        config = [f'[projects.{_toml_text(place.workspace)}]\ntrust_level = "trusted"']
        config += [f"[hooks.state.{_toml_text(key)}]\nenabled = false" for key in originals]
        config += [f"[plugins.{_toml_text(f'{each.name}@trial')}]\nenabled = true" for each in project.plugins]
        settings = ['shell_environment_policy.exclude=["CODEX_API_KEY","RUST_LOG"]']
        settings += [] if setup.own_tools else [_WHOLE_INSTRUCTIONS]
        # It waits only for those, and so they cannot miss the first request.
        needed = (each for each in project.servers if each.label in setup.own_features and not each.is_in_plugin)
        settings += [f"mcp_servers.{each.name}.required=true" for each in needed if re.fullmatch(r"[\w-]+", each.name)]
        arguments = [*["--dangerously-bypass-hook-trust"] * bool(project.hooks), *more]
        off = ["remote_plugin", "fast_mode", *([] if project.plugins else ["plugins"])]
        program = self._program(prompt, place, arguments, settings, off)
        files = {
            ".codex/config.toml": "\n".join(config).encode(),
            ".codex/hooks.json": own_hooks,
            f"{uses.LOG_FOLDER}/made": b"",
        }
        return replace(
            program,
            variables={**program.variables, **({"RUST_LOG": uses.LOG_LEVELS} if project.servers else {})},
            home_files={**program.home_files, **files},
            log_folder=uses.LOG_FOLDER if originals else None,
        )


def _listed_models(setup: Setup[CliOptions]) -> dict[str, list[str]]:
    """Its default first, each with its levels of effort."""
    with suppress(ValueError, LookupError, TypeError):
        models = json.loads(setup.program.describe("debug", "models", "--bundled") if setup.program else "")["models"]
        return {
            each["slug"]: [level["effort"] for level in each.get("supported_reasoning_levels", ())]
            for each in sorted(models, key=lambda each: each["priority"])
            if each["visibility"] == "list"
        }
    return {}


def _stand_in_login(token: str) -> bytes:
    """With it, Codex asks as it does for a subscriber. The gateway puts the real login in the token's place."""
    parts = (base64.urlsafe_b64encode(each).decode().rstrip("=") for each in (b'{"alg":"none"}', b"{}", b"unsigned"))
    tokens = {"id_token": ".".join(parts), "access_token": token, "refresh_token": "", "account_id": "trial"}
    return json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": _NEVER_DUE}).encode()


def _switches(setup: Setup[CliOptions]) -> set[str]:
    listed = setup.program.describe("features", "list") if setup.program else ""
    return {line.split()[0] for line in listed.splitlines() if line.strip()}


def _toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
