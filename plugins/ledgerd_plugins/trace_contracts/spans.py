"""The facts of one span, gathered from its fields and from the attribute conventions of tracing libraries."""

import json
import re
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import cached_property
from typing import NoReturn

from ledgerd_plugins.trace_contracts.values import compact_json, is_number, read_integer

RawSpan = Mapping[str, object]

KINDS = (
    "AGENT",
    "CHAIN",
    "LLM",
    "TOOL",
    "EVALUATOR",
    "RETRIEVER",
    "EMBEDDING",
    "RERANKER",
    "GUARDRAIL",
    "PROMPT",
    "UNKNOWN",
)
ACTIONS = ("read", "search", "write", "shell", "mutation", "git-commit", "git-push", "git-tag")
ACTIONS_ATTRIBUTE = "ledgerd.actions"
POSSIBLE_ACTIONS_ATTRIBUTE = "ledgerd.possible_actions"

_KIND_BY_WORD = {kind.lower(): kind for kind in KINDS}
_KIND_BY_FIELD = {**_KIND_BY_WORD, "judge": "EVALUATOR", "retrieval": "RETRIEVER"}
_KIND_BY_OPERATION = {
    "invoke_agent": "AGENT",
    "invoke_workflow": "CHAIN",
    "execute_tool": "TOOL",
    "retrieval": "RETRIEVER",
    "embeddings": "EMBEDDING",
    "chat": "LLM",
    "generate_content": "LLM",
    "text_completion": "LLM",
}
_KIND_KEYS = ("openinference.span.kind", "inference.observation_kind")
_TOOL_KIND_KEYS = ("gen_ai.tool.name", "tool.name", "inference.tool.name")
_TOOL_KEYS = (*_TOOL_KIND_KEYS, "toolName")
_MODEL_KEYS = (
    "gen_ai.request.model",
    "gen_ai.response.model",
    "llm.model_name",
    "inference.llm.model_name",
    "llm.model",
    "model",
)
_INPUT_TOKEN_KEYS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "inference.llm.input_tokens",
    "llm.input_tokens",
    "tokens.in",
    "input_tokens",
)
_OUTPUT_TOKEN_KEYS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "inference.llm.output_tokens",
    "llm.output_tokens",
    "tokens.out",
    "output_tokens",
)
_ARGUMENT_KEYS = ("gen_ai.tool.call.arguments", "tool.arguments", "input.value")

_TOOL_PREFIX = re.compile(r"\A(?:tool|function)[.:/]", re.IGNORECASE | re.ASCII)
_LLM_NAME = re.compile(r"(?:\A|[.:/_-])(?:llm|chat[._-]?completions?)(?:[.:/_-]|\Z)", re.IGNORECASE | re.ASCII)
# Stricter than float(), which also takes "1_0", "nan" and digits of other scripts.
_NUMERAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")


class Missing(Enum):
    """Stands for no value where None is JSON's null."""

    VALUE = auto()


class Span:
    """Compares by identity, so two calls that look the same remain two calls."""

    def __init__(self, raw: RawSpan) -> None:
        attributes = raw.get("attributes")
        self.raw = raw
        self.attributes: RawSpan = attributes if isinstance(attributes, Mapping) else {}
        self.id = _identifier(raw.get("spanId"))
        self.parent_id = _identifier(raw.get("parentSpanId"))
        self.name = _string(raw.get("name"))
        self.started_ms = _time(raw.get("startedAt"))
        self.ended_ms = _time(raw.get("endedAt"))
        self.model = _string(raw.get("model")) or self._text_attribute(_MODEL_KEYS)
        self.kind = self._declared_kind() or self._inferred_kind()
        self.tool = self._tool()

    @property
    def bare_tool(self) -> str | None:
        """The declared tool name or, without one, the span's name less a prefix such as `tool.`."""
        declared = _string(self.raw.get("toolName")) or self._text_attribute(_TOOL_KEYS)
        return declared or (self.name and _TOOL_PREFIX.sub("", self.name))

    @property
    def tokens(self) -> float | None:
        """Input plus output, if both are known."""
        taken = self._token_count("inputTokens", _INPUT_TOKEN_KEYS)
        given = self._token_count("outputTokens", _OUTPUT_TOKEN_KEYS)
        return None if taken is None or given is None else taken + given

    @cached_property
    def arguments(self) -> object:
        if self.raw.get("argsCaptured") is False or self.attributes.get("tool.args_captured") is False:
            return Missing.VALUE
        if "args" in self.raw:
            return _decoded(self.raw["args"])
        sources = (self.attributes.get(key) for key in _ARGUMENT_KEYS)
        return next((_decoded(source) for source in sources if source not in (None, "")), Missing.VALUE)

    def listed(self, key: str) -> list[str]:
        items = self.attributes.get(key)
        return [item for item in items if isinstance(item, str)] if isinstance(items, list | tuple) else []

    def _text_attribute(self, keys: Iterable[str]) -> str | None:
        for key in keys:
            value = self.attributes.get(key)
            if isinstance(value, str) and value:
                return value
        return None

    def _declared_kind(self) -> str | None:
        if kind := _KIND_BY_FIELD.get(_lowered(self.raw.get("kind"))):
            return kind
        for key in _KIND_KEYS:
            if kind := _KIND_BY_WORD.get(_lowered(self.attributes.get(key))):
                return kind
        return _KIND_BY_OPERATION.get(_string(self.attributes.get("gen_ai.operation.name")) or "")

    def _inferred_kind(self) -> str:
        name = self.name or ""
        if (
            isinstance(self.raw.get("toolName"), str)
            or self._text_attribute(_TOOL_KIND_KEYS)
            or _TOOL_PREFIX.match(name)
        ):
            return "TOOL"
        return "LLM" if self.model or _LLM_NAME.search(name) else "UNKNOWN"

    def _tool(self) -> str | None:
        field = _string(self.raw.get("toolName"))
        if field is not None:
            return field
        return self._text_attribute(_TOOL_KEYS) or (self.name if self.kind == "TOOL" else None)

    def _token_count(self, field: str, keys: Iterable[str]) -> float | None:
        for count in (self.raw.get(field), *(_numeric(self.attributes.get(key)) for key in keys)):
            if is_number(count) and count >= 0:
                return float(count)
        return None


def is_error_status(status: object) -> bool:
    if isinstance(status, Mapping):
        status = status.get("code")
        if status in (2, "2"):
            return True
    return _lowered(status) in ("error", "status_code_error")


def _string(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _lowered(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def _identifier(value: object) -> str | None:
    # Ignoring a numeric id would cut its children out of a scope, and so hide what they did.
    return compact_json(value) if is_number(value) else _string(value) or None


def _time(value: object) -> float | None:
    return value if is_number(value) else None


def _numeric(value: object) -> object:
    return float(value.strip()) if isinstance(value, str) and _NUMERAL.fullmatch(value.strip()) else value


def _decoded(arguments: object) -> object:
    if not isinstance(arguments, str):
        return arguments
    try:
        return json.loads(arguments, parse_int=read_integer, parse_constant=_refuse_constant)
    except ValueError:
        return arguments
    except RecursionError:
        # It may well be JSON, so it must not pass for a string.
        return Missing.VALUE


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")
