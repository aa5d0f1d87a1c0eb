"""The scripted provider's side of the chat-completions API."""

from ledgerd.scripted.wire import Json, Question, Speech, said_by


def question(body: Json) -> Question:
    return Question(
        instructions=said_by(("system", "developer"), body["messages"]),
        prompt=said_by(("user",), body["messages"]),
        max_output_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
    )


def whole(speech: Speech) -> Json:
    message = {"role": "assistant", "refusal" if speech.refused else "content": speech.text}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(speech)}
    return _frame(speech, "chat.completion", [choice]) | _usage(speech)


def events(speech: Speech) -> list[Json | str]:
    field = "refusal" if speech.refused else "content"
    choices: list[Json] = [{"delta": {"role": "assistant", field: piece}} for piece in speech.pieces()]
    choices.append({"delta": {}, "finish_reason": _finish_reason(speech)})
    chunks = [_frame(speech, "chat.completion.chunk", [{"index": 0, **choice}]) for choice in choices]
    return [*chunks, _frame(speech, "chat.completion.chunk", []) | _usage(speech), "[DONE]"]


def _frame(speech: Speech, kind: str, choices: list[Json]) -> Json:
    return {"id": f"chatcmpl-{speech.id}", "object": kind, "created": 0, "model": speech.model, "choices": choices}


def _finish_reason(speech: Speech) -> str:
    return "length" if speech.hit_output_limit else "stop"


def _usage(speech: Speech) -> Json:
    if (usage := speech.usage) is None:
        return {}
    counts = {
        "prompt_tokens": usage.input_total,
        "completion_tokens": usage.output,
        "total_tokens": usage.input_total + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
    }
    return {"usage": counts}
