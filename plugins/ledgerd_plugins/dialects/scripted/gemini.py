"""The scripted provider's side of the Gemini API."""

import base64

from ledgerd_contracts.scripted import Json, ScriptedAnswer, ScriptedApi, ScriptedCall, ScriptedRequest, text_in


def question(body: Json) -> ScriptedRequest:
    turns = body["contents"]
    declared = [each for tool in body.get("tools") or [] for each in tool.get("functionDeclarations") or []]
    return ScriptedRequest(
        instructions=text_in((body.get("systemInstruction") or {}).get("parts")),
        prompt="\n".join(text_in(each["parts"]) for each in turns if each.get("role") != "model"),
        max_output_tokens=(body.get("generationConfig") or {}).get("maxOutputTokens"),
        steps_taken=sum("functionResponse" in part for each in turns for part in each["parts"]),
        tools=frozenset(each.get("name") for each in declared),
    )


def whole(answer: ScriptedAnswer) -> Json:
    return _response(answer, [*_said(answer), _part(answer, answer.text)], is_last=True)


def events(answer: ScriptedAnswer) -> list[Json | str]:
    first, last = answer.pieces()
    opening = {"text": "**Thinking**\nA scripted thought.", "thought": True} if answer.call else {"text": first}
    closing = [*_said(answer), _part(answer, last)]
    return [_response(answer, [opening], is_last=False), _response(answer, closing, is_last=True)]


def _said(answer: ScriptedAnswer) -> list[Json]:
    return [{"text": answer.call.said}] if answer.call and answer.call.said else []


def _part(answer: ScriptedAnswer, text: str) -> Json:
    if answer.call is None:
        return {"text": text}
    call = {"id": f"call_{answer.id}", "name": answer.call.name, "args": answer.call.input}
    return {"functionCall": call, "thoughtSignature": base64.b64encode(f"signed {answer.id}".encode()).decode()}


def _response(answer: ScriptedAnswer, parts: list[Json], is_last: bool) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    if is_last:
        candidate["finishReason"] = "SAFETY" if answer.refused else "MAX_TOKENS" if answer.hit_output_limit else "STOP"
    response: Json = {"candidates": [candidate], "modelVersion": answer.model, "responseId": answer.id}
    if usage := answer.usage:
        output = usage.output if is_last else 0
        response["usageMetadata"] = {
            "promptTokenCount": usage.input_total,
            "cachedContentTokenCount": usage.cache_read,
            "thoughtsTokenCount": output // 2,  # So that a reader must add the two.
            "candidatesTokenCount": output - output // 2,
            "totalTokenCount": usage.input_total + output,
        }
    return response


SCRIPTED = ScriptedApi(
    read=question,
    shell_call=lambda command: ScriptedCall("run_shell_command", {"command": command}),
    skill_call=lambda name: ScriptedCall("activate_skill", {"name": name}),
    whole=whole,
    events=events,
    error_event=lambda limited: {
        "error": {
            "code": 429 if limited else 503,
            "status": "RESOURCE_EXHAUSTED" if limited else "UNAVAILABLE",
            "message": "Scripted fault.",
        }
    },
)
