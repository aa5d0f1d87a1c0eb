"""The scripted provider's side of the Messages API."""

import json

from ledgerd.scripted.script import Step
from ledgerd.scripted.wire import Call, Json, Question, Speech, said_by, text_in


def question(body: Json) -> Question:
    blocks = [block for each in body["messages"] if isinstance(each["content"], list) for block in each["content"]]
    return Question(
        instructions=text_in(body.get("system")),
        prompt=said_by(("user",), body["messages"]),
        max_output_tokens=body.get("max_tokens"),
        steps_taken=sum(block.get("type") == "tool_result" for block in blocks),
        tools=frozenset(tool.get("name") for tool in body.get("tools") or []),
    )


def call_for(step: Step) -> Call:
    if step.skill:
        return Call("Skill", {"skill": step.skill})
    return Call("Bash", {"command": step.shell}) if step.shell else Call(step.tool, step.input)


def whole(speech: Speech) -> Json:
    block: Json = {"type": "text", "text": speech.text}
    if speech.call:
        block = {"type": "tool_use", "id": f"toolu_{speech.id}", "name": speech.call.name, "input": speech.call.input}
    return {
        "id": f"msg_{speech.id}",
        "type": "message",
        "role": "assistant",
        "model": speech.model,
        "content": [block],
        "stop_reason": _stop_reason(speech),
        **_usage(speech),
    }


def events(speech: Speech) -> list[Json | str]:
    message = whole(speech)
    [block] = message["content"]
    if speech.call:
        empty = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(speech.call.input)}]
    else:
        empty = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in speech.pieces()]
    early = {"usage": message["usage"] | {"output_tokens": 1}} if speech.usage else {}
    final = {"usage": {"output_tokens": speech.usage.output}} if speech.usage else {}
    return [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None} | early},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, **final},
        {"type": "message_stop"},
    ]


def _stop_reason(speech: Speech) -> str:
    if speech.refused or speech.hit_output_limit:
        return "refusal" if speech.refused else "max_tokens"
    return "tool_use" if speech.call else "end_turn"


def _usage(speech: Speech) -> Json:
    if (usage := speech.usage) is None:
        return {}
    counts = {
        "input_tokens": usage.input_uncached,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
    }
    return {"usage": counts}
