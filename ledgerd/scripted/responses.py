"""The scripted provider's side of the Responses API."""

import json
import shlex

from ledgerd.scripted.script import Step
from ledgerd.scripted.wire import Call, Json, Question, Speech, said_by


def question(body: Json) -> Question:
    items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
    return Question(
        instructions=f"{body.get('instructions') or ''}\n{said_by(('system', 'developer'), items)}",
        prompt=said_by(("user",), items),
        max_output_tokens=body.get("max_output_tokens"),
        steps_taken=sum(item.get("type", "").endswith("call_output") for item in items),
    )


def call_for(step: Step) -> Call:
    if step.skill:
        return Call("exec_command", {"cmd": f"cat .agents/skills/{shlex.quote(step.skill)}/SKILL.md"})
    return Call("exec_command", {"cmd": step.shell}) if step.shell else Call(step.tool, step.input)


def whole(speech: Speech) -> Json:
    response: Json = {
        "id": f"resp_{speech.id}",
        "object": "response",
        "model": speech.model,
        "status": "incomplete" if speech.hit_output_limit else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if speech.hit_output_limit else None,
        "output": [_item(speech)],
    }
    if usage := speech.usage:
        response["usage"] = {
            "input_tokens": usage.input_total,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "total_tokens": usage.input_total + usage.output,
        }
    return response


def events(speech: Speech) -> list[Json | str]:
    response = whole(speech)
    [item] = response["output"]
    return [
        {"type": "response.created", "response": {"id": response["id"], "model": speech.model}},
        *_build_up(item, speech),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": f"response.{response['status']}", "response": response},
    ]


def _build_up(item: Json, speech: Speech) -> list[Json]:
    """Some clients take text only from deltas, and only for an item that was announced."""
    added = {"type": "response.output_item.added", "output_index": 0}
    if speech.call:
        return [added | {"item": item | {"status": "in_progress"}}]
    kind = "refusal" if speech.refused else "output_text"
    delta = {"type": f"response.{kind}.delta", "item_id": item["id"], "output_index": 0, "content_index": 0}
    return [added | {"item": item | {"content": []}}, *(delta | {"delta": piece} for piece in speech.pieces())]


def _item(speech: Speech) -> Json:
    if call := speech.call:
        item = {"id": f"fc_{speech.id}", "call_id": f"call_{speech.id}", "name": call.name, "status": "completed"}
        if isinstance(call.input, str):
            return item | {"type": "custom_tool_call", "input": call.input}
        return item | {"type": "function_call", "arguments": json.dumps(call.input)}
    part = (
        {"type": "refusal", "refusal": speech.text} if speech.refused else {"type": "output_text", "text": speech.text}
    )
    return {"type": "message", "id": f"msg_{speech.id}", "role": "assistant", "content": [part]}
