"""OpenAI's chat-completions API, which most local model servers also speak."""

from collections import defaultdict
from typing import Any

import msgspec

from ledgerd.gateway import openai
from ledgerd.gateway.dialect import AnswerReader, Dialect, Json, Tokens, allow_only, fields_set, lowest_limit
from ledgerd.gateway.failures import stream_failure
from ledgerd.gateway.terms import Terms
from ledgerd_contracts import Answer, Failure, Stop, ToolCall, Usage

_FIELDS = (
    *("model", "messages", "max_tokens", "max_completion_tokens", "n", "stream", "stream_options"),
    *("temperature", "top_p", "top_k", "seed", "stop", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("logprobs", "top_logprobs", "reasoning_effort", "verbosity", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls", "metadata", "store", "user", "safety_identifier"),
    *("service_tier", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
_STOPS = {"length": Stop.OUTPUT_LIMIT, "content_filter": Stop.DECLINED}


class _Usage(msgspec.Struct):
    prompt_tokens: Tokens
    completion_tokens: Tokens
    total_tokens: Tokens | None = None
    prompt_tokens_details: openai.InputDetails | None = None


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None


class _Reader(AnswerReader):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: defaultdict[int, list[_ToolCall]] = defaultdict(list)
        self._model: str | None = None
        self._stop: Stop | None = None
        self._usage: Usage | None = None
        self._failure: Failure | None = None
        self._refused = self._done = False

    def read_whole(self, data: bytes) -> None:
        self._read(msgspec.json.decode(data, type=_Completion))

    def read_event(self, data: bytes) -> None:
        if data.strip() == b"[DONE]":
            self._done = True
        else:
            self.read_whole(data)

    def _read(self, completion: _Completion) -> None:
        self._model = completion.model or self._model
        if completion.error:
            self._failure = stream_failure(completion.error)
        for choice in (completion.choices or [])[:1]:
            message = choice.message or choice.delta or _Message()
            self._text.append(message.content or message.refusal or "")
            self._refused |= bool(message.refusal)
            for position, call in enumerate(message.tool_calls or []):
                self._calls[position if call.index is None else call.index].append(call)
            if choice.finish_reason or choice.message:
                usual = Stop.DECLINED if self._refused else Stop.FINISHED
                self._stop = _STOPS.get(choice.finish_reason or "", usual)
        # Some servers send running totals. Only those that come with or after the finish are final.
        if completion.usage and self._stop:
            self._usage = _usage(completion.usage)

    def answer(self) -> Answer:
        calls = tuple(_joined(parts) for parts in self._calls.values())
        return Answer("".join(self._text), calls, self._stop, self._model, self._usage, self._failure)

    def saw_the_end(self) -> bool:
        return self._done or self._usage is not None


def _usage(reported: object) -> Usage | None:
    try:
        usage = msgspec.convert(reported, _Usage)
    except msgspec.ValidationError:
        return None
    # Some providers bill reasoning tokens that appear only in the total.
    output = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)
    return openai.disjoint_usage(usage.prompt_tokens, usage.prompt_tokens_details, output)


def _joined(parts: list[_ToolCall]) -> ToolCall:
    functions = [part.function for part in parts if part.function]
    return ToolCall(
        id=next((part.id for part in parts if part.id), ""),
        name=next((each.name for each in functions if each.name), ""),
        arguments="".join(each.arguments or "" for each in functions),
    )


class ChatCompletions(Dialect):
    provider_api = "openai"
    path = "/chat/completions"
    reader = _Reader

    def unsized_tokens(self, body: Json) -> int:
        allow_only("field", fields_set(body), _FIELDS)
        allow_only("number of choices", [body.get("n")], (None, 1))
        allow_only("tool", [tool.get("type") for tool in body.get("tools") or []], ("function", "custom"))
        tokens = 0
        for message in body.get("messages") or []:
            allow_only("stored audio", [message.get("audio")], [None])
            parts = message["content"] if isinstance(message.get("content"), list) else []
            allow_only("content", [part.get("type") for part in parts], ("text", "refusal", "image_url"))
            images = [part.get("image_url") for part in parts if part["type"] == "image_url"]
            tokens += sum(openai.inline_image_tokens(image.get("url")) for image in images)
        return tokens

    def limit_output(self, body: Json, terms: Terms) -> int:
        openai.hold_to_standard_prices(body, terms)
        if body.get("stream"):
            body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        limit = lowest_limit(terms, body.pop("max_tokens", None), body.pop("max_completion_tokens", None))
        # OpenAI's reasoning models reject the older field, and many other servers ignore the newer one.
        usual = "max_completion_tokens" if terms.is_openai_itself else "max_tokens"
        body[terms.provider.output_limit_field or usual] = limit
        return limit
