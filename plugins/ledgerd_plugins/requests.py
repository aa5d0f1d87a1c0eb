"""One question to a model, in the form of each API."""

from typing import Any

from ledgerd_contracts import Api, ModelRequest
from ledgerd_contracts.hosts import ProviderApi
from ledgerd_plugins.schemas import Schema

USUAL_API: dict[ProviderApi, Api] = {"openai": Api.CHAT_COMPLETIONS, "anthropic": Api.MESSAGES}


def question(
    api: Api,
    model: str,
    instructions: str,
    prompt: str,
    *,
    effort: str | None = None,
    schema: Schema | None = None,
    stream: bool = True,
) -> ModelRequest:
    user = {"role": "user", "content": prompt}
    strict = {"name": "answer", "strict": True, "schema": schema}
    fields: dict[str, Any]
    if api is Api.MESSAGES:
        output = _given({"effort": effort, "format": schema and {"type": "json_schema", "schema": schema}})
        fields = {"messages": [user], "system": instructions, "output_config": output}
    elif api is Api.RESPONSES:
        fields = {
            "input": [user],
            "instructions": instructions,
            "reasoning": effort and {"effort": effort},
            "text": schema and {"format": {"type": "json_schema", **strict}},
        }
    else:
        fields = {
            "messages": [{"role": "system", "content": instructions}, user] if instructions else [user],
            "reasoning_effort": effort,
            "response_format": schema and {"type": "json_schema", "json_schema": strict},
        }
    unstored = {"store": False} if api is Api.RESPONSES else {}
    return ModelRequest(api, {"model": model, **_given(fields), **unstored, "stream": stream})


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
