"""The host's own keys in `study.toml`."""

from typing import Literal, get_args

from ledgerd_contracts import Api, Options, Setup

# opencode's names for permissions: `edit` also stands for the tools `write` and `apply_patch`.
Tool = Literal["bash", "read", "edit", "glob", "grep", "skill", "task", "todowrite"]
TOOLS: tuple[Tool, ...] = get_args(Tool)


class OpencodeOptions(Options):
    api: Api | None = None
    tools: tuple[Tool, ...] = TOOLS


OpencodeSetup = Setup[OpencodeOptions]


def api_of(setup: OpencodeSetup) -> Api:
    return setup.options.api or (Api.MESSAGES if setup.provider_api == "anthropic" else Api.CHAT_COMPLETIONS)
