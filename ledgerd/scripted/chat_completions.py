"""The scripted provider's side of the chat-completions API."""

import json

from ledgerd.scripted.script import Step
from ledgerd.scripted.wire import Call, Json, Question, Speech, said_by


def question(body: Json) -> Question:
    return Question(
        instructions=said_by(("system", "developer"), body["messages"]),
        prompt=said_by(("user",), body["messages"]),
        max_output_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
        steps_taken=sum(each.get("role") == "tool" for each in body["messages"]),
    )


def call_for(step: Step) -> Call:
    if step.skill:
        return Call("skill", {"name": step.skill})
    return Call("shell", {"command": step.shell}) if step.shell else Call(step.tool, step.input)


def whole(speech: Speech) -> Json:
    choice = {"index": 0, "message": _message(speech, speech.text), "finish_reason": _finish_reason(speech)}
    return _frame(speech, "chat.completion", [choice]) | _usage(speech)


def _message(speech: Speech, text: str) -> Json:
    if speech.call is None:
        return {"role": "assistant", "refusal" if speech.refused else "content": text}
    function = {"name": speech.call.name, "arguments": json.dumps(speech.call.input)}
    call = {"index": 0, "id": f"call_{speech.id}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def events(speech: Speech) -> list[Json | str]:
    choices: list[Json] = [{"delta": _message(speech, piece)} for piece in ([""] if speech.call else speech.pieces())]
    choices.append({"delta": {}, "finish_reason": _finish_reason(speech)})
    chunks = [_frame(speech, "chat.completion.chunk", [{"index": 0, **choice}]) for choice in choices]
    return [*chunks, _frame(speech, "chat.completion.chunk", []) | _usage(speech), "[DONE]"]


def _frame(speech: Speech, kind: str, choices: list[Json]) -> Json:
    return {"id": f"chatcmpl-{speech.id}", "object": kind, "created": 0, "model": speech.model, "choices": choices}


def _finish_reason(speech: Speech) -> str:
    return "length" if speech.hit_output_limit else "tool_calls" if speech.call else "stop"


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
