"""The scripted provider's side of the chat-completions API."""

import json

from ledgerd_contracts.scripted import Json, ScriptedAnswer, ScriptedApi, ScriptedCall, ScriptedRequest, said_by


def question(body: Json) -> ScriptedRequest:
    return ScriptedRequest(
        instructions=said_by(("system", "developer"), body["messages"]),
        prompt=said_by(("user",), body["messages"]),
        max_output_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
        steps_taken=sum(each.get("role") == "tool" for each in body["messages"]),
    )


def whole(answer: ScriptedAnswer) -> Json:
    choice = {"index": 0, "message": _message(answer, answer.text), "finish_reason": _finish_reason(answer)}
    return _frame(answer, "chat.completion", [choice]) | _usage(answer)


def _message(answer: ScriptedAnswer, text: str) -> Json:
    if answer.call is None:
        return {"role": "assistant", "refusal" if answer.refused else "content": text}
    function = {"name": answer.call.name, "arguments": json.dumps(answer.call.input)}
    call = {"index": 0, "id": f"call_{answer.id}", "type": "function", "function": function}
    return {"role": "assistant", "content": answer.call.said or None, "tool_calls": [call]}


def events(answer: ScriptedAnswer) -> list[Json | str]:
    choices: list[Json] = [{"delta": _message(answer, piece)} for piece in ([""] if answer.call else answer.pieces())]
    choices.append({"delta": {}, "finish_reason": _finish_reason(answer)})
    chunks = [_frame(answer, "chat.completion.chunk", [{"index": 0, **choice}]) for choice in choices]
    return [*chunks, _frame(answer, "chat.completion.chunk", []) | _usage(answer), "[DONE]"]


def _frame(answer: ScriptedAnswer, kind: str, choices: list[Json]) -> Json:
    return {"id": f"chatcmpl-{answer.id}", "object": kind, "created": 0, "model": answer.model, "choices": choices}


def _finish_reason(answer: ScriptedAnswer) -> str:
    return "length" if answer.hit_output_limit else "tool_calls" if answer.call else "stop"


def _usage(answer: ScriptedAnswer) -> Json:
    if (usage := answer.usage) is None:
        return {}
    counts = {
        "prompt_tokens": usage.input_total,
        "completion_tokens": usage.output,
        "total_tokens": usage.input_total + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
    }
    return {"usage": counts}


SCRIPTED = ScriptedApi(
    read=question,
    shell_call=lambda command: ScriptedCall("shell", {"command": command}),
    skill_call=lambda name: ScriptedCall("skill", {"name": name}),
    whole=whole,
    events=events,
)
