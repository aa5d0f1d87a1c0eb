"""A conversation with a model, in the form of each API."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ledgerd_contracts import Answer, Api, ModelRequest, Options, ToolCall
from ledgerd_contracts.hosts import ProviderApi
from ledgerd_plugins.answer_schemas import Schema, strict_json

USUAL_API: dict[ProviderApi, Api] = {"openai": Api.CHAT_COMPLETIONS, "anthropic": Api.MESSAGES}
Json = dict[str, Any]


class Tool(Options):
    description: str
    parameters: Schema = {}  # Each argument's JSON Schema, by its name. All are required.

    def schema(self) -> Schema:
        return {"type": "object", "properties": self.parameters, "required": list(self.parameters)}


def arguments_of(call: ToolCall) -> Json | None:
    with suppress(ValueError):
        arguments = strict_json(call.arguments or "{}")
        return arguments if isinstance(arguments, dict) else None
    return None


class Conversation:
    def __init__(self, api: Api, model: str, instructions: str, prompt: str) -> None:
        self._api, self._model, self._instructions = api, model, instructions
        self._turns: list[Json] = [{"role": "user", "content": prompt}]

    def request(
        self,
        *,
        effort: str | None = None,
        schema: Schema | None = None,
        tools: Mapping[str, Tool] | None = None,
        stream: bool = True,
    ) -> ModelRequest:
        strict, turns = {"name": "answer", "strict": True, "schema": schema}, list(self._turns)
        declared = [(name, tool.description, tool.schema()) for name, tool in (tools or {}).items()]
        functions = [{"name": name, "description": text, "parameters": shape} for name, text, shape in declared]
        fields: Json
        if self._api is Api.MESSAGES:
            fields = {
                "messages": turns,
                "system": self._instructions,
                "output_config": _given(
                    {"effort": effort, "format": schema and {"type": "json_schema", "schema": schema}}
                ),
                "tools": [{"name": name, "description": text, "input_schema": shape} for name, text, shape in declared],
            }
        elif self._api is Api.RESPONSES:
            fields = {
                "input": turns,
                "instructions": self._instructions,
                "reasoning": effort and {"effort": effort},
                "text": schema and {"format": {"type": "json_schema", **strict}},
                "tools": [{"type": "function", "strict": False, **each} for each in functions],
            }
        else:
            fields = {
                "messages": [{"role": "system", "content": self._instructions}] * bool(self._instructions) + turns,
                "reasoning_effort": effort,
                "response_format": schema and {"type": "json_schema", "json_schema": strict},
                "tools": [{"type": "function", "function": each} for each in functions],
            }
        unstored = {"store": False} if self._api is Api.RESPONSES else {}
        return ModelRequest(self._api, {"model": self._model, **_given(fields), **unstored, "stream": stream})

    def add(self, answer: Answer, results: Sequence[str]) -> None:
        """An answer that called tools, and what each gave."""
        calls = list(zip(answer.tool_calls, results, strict=True))
        if self._api is Api.MESSAGES:
            said: list[Json] = [{"type": "text", "text": answer.text}] if answer.text.strip() else []
            said += [
                {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call) or {}}
                for call, _ in calls
            ]
            seen = [{"type": "tool_result", "tool_use_id": call.id, "content": result} for call, result in calls]
            self._turns += [{"role": "assistant", "content": said}, {"role": "user", "content": seen}]
        elif self._api is Api.RESPONSES:
            self._turns += [{"role": "assistant", "content": answer.text}] * bool(answer.text)
            for call, result in calls:
                self._turns.append(
                    {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
                )
                self._turns.append({"type": "function_call_output", "call_id": call.id, "output": result})
        else:
            made = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call, _ in calls
            ]
            self._turns.append({"role": "assistant", "content": answer.text or None, "tool_calls": made})
            self._turns += [{"role": "tool", "tool_call_id": call.id, "content": result} for call, result in calls]


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
