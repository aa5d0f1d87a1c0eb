"""The command line, environment and configuration of one attempt."""

import json
from typing import Any

from ledgerd_contracts import Api, Place, Program
from ledgerd_opencode.options import TOOLS, OpencodeSetup, api_of

INSTRUCTIONS_FILE = "instructions.md"
CATALOGUE_FILE = "models.json"

# opencode's provider, and the client library that is built into it. Its `openai` speaks only Responses.
PROVIDERS = {
    Api.CHAT_COMPLETIONS: ("openai-compatible", "@ai-sdk/openai-compatible"),
    Api.RESPONSES: ("openai", "@ai-sdk/openai"),
    Api.MESSAGES: ("anthropic", "@ai-sdk/anthropic"),
}
SWITCHES = (
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_AUTOCOMPACT",
    "OPENCODE_PURE",  # Its own plugins would be fetched from npm.
)
NEEDS_NETWORK_OR_PERSON = ("webfetch", "websearch", "question")
# opencode adds this file to a workspace's `.opencode`, where it would count as a change that the agent made.
TIDY_UP = """
if [ ! -d .opencode ] || [ -e .opencode/.gitignore ]; then exec "$@"; fi
"$@"
status=$?
rm -f .opencode/.gitignore
exit $status
"""


def program(setup: OpencodeSetup, place: Place, prompt: str) -> Program:
    if setup.program is None:
        raise ValueError("ledgerd gave the host no program.")
    argv = [setup.program.path, "run", "--format", "json", "--dir", place.workspace]
    argv += ["--title", "trial"]  # Otherwise it asks a model for one.
    argv += ["--auto"]  # Nobody can answer a request for permission, and a refusal ends the session.
    variables = dict.fromkeys(SWITCHES, "1") | {
        "OPENCODE_CONFIG_CONTENT": json.dumps(configuration(setup, place)),  # Goes before the workspace's own.
        "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX": str(setup.max_output_tokens),
    }
    home_files = {
        # In the configuration itself, `{env:...}` and `{file:...}` would be expanded.
        INSTRUCTIONS_FILE: setup.instructions.encode(),
        # At each start it installs a package into its folders, and has no switch for that.
        ".npmrc": b"offline=true\n",
    }
    if api_of(setup) is Api.CHAT_COMPLETIONS:
        # Its built-in catalogue has nothing on this provider, and reading it takes a third of the start.
        home_files[CATALOGUE_FILE] = b"{}"
        variables["OPENCODE_MODELS_PATH"] = f"{place.home}/{CATALOGUE_FILE}"
    # As an argument, the prompt would be put in quotes.
    return Program(["/bin/sh", "-c", TIDY_UP, "sh", *argv], variables, prompt.encode(), home_files)


def configuration(setup: OpencodeSetup, place: Place) -> dict[str, Any]:
    provider, library = PROVIDERS[api_of(setup)]
    models = {name: model_settings(setup) for name in (setup.model, *setup.extra_models)}
    connection = {"baseURL": f"{place.gateway_url}/v1", "apiKey": place.token}
    model = f"{provider}/{setup.model}"
    return {
        "enabled_providers": [provider],
        "provider": {provider: {"npm": library, "options": connection, "models": models, "whitelist": [*models]}},
        "model": model,
        "small_model": model,
        "instructions": [f"{place.home}/{INSTRUCTIONS_FILE}"],
        "permission": dict.fromkeys(denied_tools(setup), "deny"),
        "share": "disabled",
        "experimental": {"openTelemetry": False},
        "snapshot": False,
        "lsp": False,
        "formatter": False,
    }


def model_settings(setup: OpencodeSetup) -> dict[str, Any]:
    if setup.reasoning_effort is None:
        return {}
    key = "effort" if api_of(setup) is Api.MESSAGES else "reasoningEffort"
    return {"options": {key: setup.reasoning_effort}}


def denied_tools(setup: OpencodeSetup) -> list[str]:
    if setup.contained:
        return ["*"]
    return [*NEEDS_NETWORK_OR_PERSON, *(tool for tool in TOOLS if tool not in setup.options.tools)]
