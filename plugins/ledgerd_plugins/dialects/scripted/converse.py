"""The scripted provider's side of Bedrock's Converse API."""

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
from ledgerd_plugins.dialects.scripted import messages


def question(body: Json) -> ScriptedRequest:
    tools = (body.get("toolConfig") or {}).get("tools") or []
    return ScriptedRequest(
        instructions=text_in(body.get("system")),
        prompt=said_by(("user",), body["messages"]),
        max_output_tokens=(body.get("inferenceConfig") or {}).get("maxTokens"),
        steps_taken=sum("toolResult" in block for each in body["messages"] for block in each["content"]),
        tools=frozenset(tool["toolSpec"]["name"] for tool in tools if "toolSpec" in tool),
    )


def whole(answer: ScriptedAnswer) -> Json:
    blocks: list[Json] = [{"text": answer.text}]
    if call := answer.call:
        use = {"toolUse": {"toolUseId": f"tooluse_{answer.id}", "name": call.name, "input": call.input}}
        blocks = [*[{"text": call.said}] * bool(call.said), use]
    message = {"role": "assistant", "content": blocks}
    return {"output": {"message": message}, "stopReason": _stop_reason(answer), **_metadata(answer)}


def events(answer: ScriptedAnswer) -> list[Json | str]:
    at: Json = {"contentBlockIndex": 0}
    content = [{"contentBlockDelta": at | {"delta": {"text": piece}}} for piece in answer.pieces()]
    if call := answer.call:
        start = {"toolUse": {"toolUseId": f"tooluse_{answer.id}", "name": call.name}}
        delta = {"toolUse": {"input": json.dumps(call.input)}}
        content = [*content, {"contentBlockStop": at}] * bool(call.said)
        at = {"contentBlockIndex": int(bool(call.said))}
        content += [{"contentBlockStart": at | {"start": start}}, {"contentBlockDelta": at | {"delta": delta}}]
    return [
        {"messageStart": {"role": "assistant"}},
        *content,
        {"contentBlockStop": at},
        {"messageStop": {"stopReason": _stop_reason(answer)}},
        {"metadata": _metadata(answer)},
    ]


def _stop_reason(answer: ScriptedAnswer) -> str:
    if answer.refused or answer.hit_output_limit:
        return "content_filtered" if answer.refused else "max_tokens"
    return "tool_use" if answer.call else "end_turn"


def _metadata(answer: ScriptedAnswer) -> Json:
    metadata: Json = {"metrics": {"latencyMs": 1}}
    if usage := answer.usage:
        metadata["usage"] = {
            "inputTokens": usage.input_uncached,
            "outputTokens": usage.output,
            "totalTokens": usage.input_total + usage.output,
            "cacheReadInputTokens": usage.cache_read,
            "cacheWriteInputTokens": usage.cache_write + usage.cache_write_1h,
            "cacheDetails": [{"ttl": "1h", "inputTokens": usage.cache_write_1h}] * bool(usage.cache_write_1h),
        }
    return metadata


SCRIPTED = ScriptedApi(
    read=question,
    shell_call=lambda command: ScriptedCall("shell", {"command": command}),
    skill_call=lambda name: ScriptedCall("skill", {"name": name}),
    whole=whole,
    events=events,
    error_event=messages.SCRIPTED.error_event,
)
