"""The scripted provider's side of the Messages API."""

import json

from ledgerd_contracts.scripted import (
    Json,
    ScriptedAnswer,
    ScriptedApi,
    ScriptedCall,
    ScriptedRequest,
    said_by,
    text_in,
)


def question(body: Json) -> ScriptedRequest:
    blocks = [block for each in body["messages"] if isinstance(each["content"], list) for block in each["content"]]
    return ScriptedRequest(
        instructions=text_in(body.get("system")),
        prompt=said_by(("user",), body["messages"]),
        max_output_tokens=body.get("max_tokens"),
        steps_taken=sum(block.get("type") == "tool_result" for block in blocks),
        tools=frozenset(tool.get("name") for tool in body.get("tools") or []),
    )


def whole(answer: ScriptedAnswer) -> Json:
    blocks: list[Json] = [{"type": "text", "text": answer.text}]
    if call := answer.call:
        use = {"type": "tool_use", "id": f"toolu_{answer.id}", "name": call.name, "input": call.input}
        blocks = [*[{"type": "text", "text": call.said}] * bool(call.said), use]
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": blocks,
        "stop_reason": _stop_reason(answer),
        **_usage(answer),
    }


def events(answer: ScriptedAnswer) -> list[Json | str]:
    message = whole(answer)
    early = {"usage": message["usage"] | {"output_tokens": 1}} if answer.usage else {}
    final = {"usage": {"output_tokens": answer.usage.output}} if answer.usage else {}
    return [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None} | early},
        *(event for index, block in enumerate(message["content"]) for event in _block_events(index, block, answer)),
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, **final},
        {"type": "message_stop"},
    ]


def _block_events(index: int, block: Json, answer: ScriptedAnswer) -> list[Json]:
    if block["type"] == "tool_use":
        empty: Json = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    else:
        empty = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in answer.pieces()]
    return [
        {"type": "content_block_start", "index": index, "content_block": empty},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def _stop_reason(answer: ScriptedAnswer) -> str:
    if answer.refused or answer.hit_output_limit:
        return "refusal" if answer.refused else "max_tokens"
    return "tool_use" if answer.call else "end_turn"


def _usage(answer: ScriptedAnswer) -> Json:
    if (usage := answer.usage) is None:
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


SCRIPTED = ScriptedApi(
    read=question,
    shell_call=lambda command: ScriptedCall("Bash", {"command": command}),
    skill_call=lambda name: ScriptedCall("Skill", {"skill": name}),
    whole=whole,
    events=events,
    error_event=lambda limited: {
        "type": "error",
        "error": {"type": "rate_limit_error" if limited else "overloaded_error", "message": "Scripted fault."},
    },
)
