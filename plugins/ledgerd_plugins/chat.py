"""The `chat` host: one request, with the instructions as system message and the prompt as user message."""

from typing import Any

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

_FAILURES = {
    Stop.OUTPUT_LIMIT: Failure(Cause.OUTPUT_LIMIT, "the answer was cut off at `max_output_tokens`"),
    Stop.CONTEXT_LIMIT: Failure(Cause.CONTEXT_LIMIT, "the answer was cut off at the model's context window"),
    Stop.DECLINED: Failure(Cause.DECLINED, "the model declined the task"),
}


class ChatOptions(Options):
    stream: bool = True  # Proxies drop connections that stay silent, and the answer is paid for all the same.


class Chat(Host[ChatOptions]):
    name = "chat"
    version = "1"
    mode = Mode.MODEL
    options_type = ChatOptions

    @classmethod
    def check(cls, setup: Setup[ChatOptions]) -> None:
        if setup.provider_api != "openai":
            raise SetupError('it needs a provider with api = "openai".', "provider")

    @classmethod
    def only_request(cls, setup: Setup[ChatOptions], prompt: str) -> ModelRequest:
        system = [{"role": "system", "content": setup.instructions}] if setup.instructions else []
        body: dict[str, Any] = {"model": setup.model, "messages": [*system, {"role": "user", "content": prompt}]}
        if setup.reasoning_effort:
            body["reasoning_effort"] = setup.reasoning_effort
        return ModelRequest(Api.CHAT_COMPLETIONS, body | {"stream": setup.options.stream})

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        answer = await attempt.ask(self.only_request(self.setup, prompt))
        failure = answer.failure or _FAILURES.get(answer.stop or Stop.FINISHED)
        return Evidence(final_text=answer.text, assistant_texts=(answer.text,), failure=failure)


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [Chat]
