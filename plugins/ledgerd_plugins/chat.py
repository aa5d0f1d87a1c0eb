"""The `chat` host: one request, with the instructions as system message and the prompt as user message."""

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
from ledgerd_plugins import schemas
from ledgerd_plugins.requests import USUAL_API, question

_FAILURES = {
    Stop.OUTPUT_LIMIT: Failure(Cause.OUTPUT_LIMIT, "the answer was cut off at `max_output_tokens`"),
    Stop.CONTEXT_LIMIT: Failure(Cause.CONTEXT_LIMIT, "the answer was cut off at the model's context window"),
    Stop.DECLINED: Failure(Cause.DECLINED, "the model declined the task"),
}


class ChatOptions(Options):
    api: Api | None = None
    answer_schema: str | schemas.Schema | None = None
    stream: bool = True  # Proxies drop connections that stay silent, and the answer is paid for all the same.


class Chat(Host[ChatOptions]):
    name = "chat"
    version = "1"
    mode = Mode.MODEL
    options_type = ChatOptions
    answer_tools = frozenset()

    @classmethod
    def check(cls, setup: Setup[ChatOptions]) -> None:
        if setup.options.api and (setup.options.api is Api.MESSAGES) != (setup.provider_api == "anthropic"):
            raise SetupError(f"this provider does not speak the {setup.options.api} API.", "api")
        schemas.answer_format(setup.options.answer_schema)

    @classmethod
    def only_request(cls, setup: Setup[ChatOptions], prompt: str) -> ModelRequest:
        options = setup.options
        return question(
            options.api or USUAL_API[setup.provider_api],
            setup.model,
            setup.instructions,
            prompt,
            effort=setup.reasoning_effort,
            schema=schemas.answer_format(options.answer_schema),
            stream=options.stream,
        )

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        answer = await attempt.ask(self.only_request(self.setup, prompt))
        failure = answer.failure or _FAILURES.get(answer.stop or Stop.FINISHED)
        return schemas.held_to(self.setup.options.answer_schema, Evidence(answer.text, (answer.text,), failure))


@hookimpl
def ledgerd_hosts() -> list[HostClass]:
    return [Chat]
