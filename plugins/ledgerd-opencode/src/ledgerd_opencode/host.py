"""What ledgerd asks of the host."""

from collections.abc import Mapping
from typing import Any

from ledgerd_contracts import Api, Attempt, Evidence, Host, Loading, Mode, SetupError
from ledgerd_opencode import evidence, launch, workspace
from ledgerd_opencode.options import OpencodeOptions, OpencodeSetup, api_of


class Opencode(Host[OpencodeOptions]):
    """Runs the opencode CLI in the sandbox."""

    name = "opencode"
    npm_package = "opencode-ai"
    version = "1"
    mode = Mode.AGENT
    options_type = OpencodeOptions
    default_max_output_tokens = 8192
    own_max_output_tokens = 32_000
    least_request_bytes = 32_000
    version_arguments = ("--version",)
    permission_options = ("tools",)
    answer_tools = frozenset()

    @classmethod
    def check(cls, setup: OpencodeSetup) -> None:
        api = api_of(setup)
        if (api is Api.MESSAGES) != (setup.provider_api == "anthropic"):
            raise SetupError(f'a provider with api = "{setup.provider_api}" does not speak {api}.', "api")

    @classmethod
    def program_name(cls, options: OpencodeOptions) -> str:
        return "opencode"

    @classmethod
    def loading(cls, setup: OpencodeSetup, path: str, files: Mapping[str, bytes]) -> Loading:
        return workspace.loading(path, files, "skill" in setup.options.tools)

    @classmethod
    def probe_options(cls, options: OpencodeOptions) -> OpencodeOptions:
        return OpencodeOptions(api=options.api, tools=("bash",))

    @classmethod
    def shell_call(cls, command: str) -> tuple[str, dict[str, Any]]:
        return "bash", {"command": command}

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        return evidence.read(await attempt.execute(launch.program(self.setup, attempt.place, prompt)))
