"""The host `plugin-name`: one chat request for each attempt."""

from ledgerd_contracts import (
    Api,
    Attempt,
    Cause,
    Evidence,
    Failure,
    Host,
    HostClass,
    Mode,
    ModelRequest,
    Options,
    Setup,
    SetupError,
    Stop,
    hookimpl,
)

LEDGERD_API_VERSION = 1

CAUSES = {Stop.OUTPUT_LIMIT: Cause.OUTPUT_LIMIT, Stop.CONTEXT_LIMIT: Cause.CONTEXT_LIMIT, Stop.DECLINED: Cause.DECLINED}


class PluginClassOptions(Options):
    """Further keys of [host] in study.toml."""

    suffix: str = ""


class PluginClass(Host[PluginClassOptions]):
    name = "plugin-name"
    version = "1"  # Frozen in each plan. Change it when behaviour changes.
    mode = Mode.MODEL
    options_type = PluginClassOptions

    @classmethod
    def check(cls, setup: Setup[PluginClassOptions]) -> None:
        if setup.provider_api != "openai":
            raise SetupError('it needs a provider with api = "openai".', "provider")

    @classmethod
    def only_request(cls, setup: Setup[PluginClassOptions], prompt: str) -> ModelRequest:
        """Lets ledgerd work out the worst case. Without it, a study must set `max_usd_per_attempt`."""
        system = [{"role": "system", "content": setup.instructions}] if setup.instructions else []
        messages = [*system, {"role": "user", "content": prompt + setup.options.suffix}]
        return ModelRequest(Api.CHAT_COMPLETIONS, {"model": setup.model, "messages": messages})

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        answer = await attempt.ask(self.only_request(self.setup, prompt))
        cut_short = Failure(CAUSES[answer.stop]) if answer.stop in CAUSES else None
        return Evidence(final_text=answer.text, failure=answer.failure or cut_short)


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [PluginClass]
