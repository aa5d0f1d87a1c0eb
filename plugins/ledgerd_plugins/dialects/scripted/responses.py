"""The scripted provider's side of the Responses API."""

import json
import shlex

from ledgerd_contracts.scripted import Json, ScriptedAnswer, ScriptedApi, ScriptedCall, ScriptedRequest, said_by


def question(body: Json) -> ScriptedRequest:
    items = body["input"] if isinstance(body["input"], list) else [{"role": "user", "content": body["input"]}]
    return ScriptedRequest(
        instructions=f"{body.get('instructions') or ''}\n{said_by(('system', 'developer'), items)}",
        prompt=said_by(("user",), items),
        max_output_tokens=body.get("max_output_tokens"),
        steps_taken=sum(item.get("type", "").endswith("call_output") for item in items),
    )


def whole(answer: ScriptedAnswer) -> Json:
    response: Json = {
        "id": f"resp_{answer.id}",
        "object": "response",
        "model": answer.model,
        "status": "incomplete" if answer.hit_output_limit else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.hit_output_limit else None,
        "output": _items(answer),
    }
    if usage := answer.usage:
        response["usage"] = {
            "input_tokens": usage.input_total,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "total_tokens": usage.input_total + usage.output,
        }
    return response


def events(answer: ScriptedAnswer) -> list[Json | str]:
    response = whole(answer)
    return [
        {"type": "response.created", "response": {"id": response["id"], "model": answer.model}},
        *(event for index, item in enumerate(response["output"]) for event in _item_events(index, item, answer)),
        {"type": f"response.{response['status']}", "response": response},
    ]


def _item_events(index: int, item: Json, answer: ScriptedAnswer) -> list[Json]:
    """Some clients take text only from deltas, and only for an item that was announced."""
    added = {"type": "response.output_item.added", "output_index": index}
    done = {"type": "response.output_item.done", "output_index": index, "item": item}
    if item["type"] != "message":
        return [added | {"item": item | {"status": "in_progress"}}, done]
    kind = "refusal" if answer.refused else "output_text"
    delta = {"type": f"response.{kind}.delta", "item_id": item["id"], "output_index": index, "content_index": 0}
    return [added | {"item": item | {"content": []}}, *(delta | {"delta": piece} for piece in answer.pieces()), done]


def _items(answer: ScriptedAnswer) -> list[Json]:
    words = "".join(answer.pieces())
    part = {"type": "refusal", "refusal": words} if answer.refused else {"type": "output_text", "text": words}
    message = {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": [part]}
    if (call := answer.call) is None:
        return [message]
    namespace, _, name = call.name.rpartition(".")
    item = {"id": f"fc_{answer.id}", "call_id": f"call_{answer.id}", "name": name, "status": "completed"}
    item |= {"namespace": namespace} if namespace else {}
    if isinstance(call.input, str):
        item |= {"type": "custom_tool_call", "input": call.input}
    else:
        item |= {"type": "function_call", "arguments": json.dumps(call.input)}
    return [*[message] * bool(words), item]


SCRIPTED = ScriptedApi(
    read=question,
    shell_call=lambda command: ScriptedCall("exec_command", {"cmd": command}),
    skill_call=lambda name: ScriptedCall("exec_command", {"cmd": f"cat .agents/skills/{shlex.quote(name)}/SKILL.md"}),
    whole=whole,
    events=events,
    error_event=lambda limited: {
        "type": "response.failed",
        "response": {
            "status": "failed",
            "error": {"code": "rate_limit_exceeded" if limited else "server_error", "message": "Scripted fault."},
        },
    },
)
