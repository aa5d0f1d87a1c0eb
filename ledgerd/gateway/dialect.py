"""What the gateway must know about each provider API."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import msgspec

from ledgerd.gateway.terms import Terms
from ledgerd_contracts import Answer
from ledgerd_contracts.hosts import ProviderApi
from ledgerd_contracts.prices import Bound

Json = dict[str, Any]
Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**12)]

# A token is at least one byte, but providers add text of their own: a chat template, and a guide to tools.
TEMPLATE_TOKENS = 128
TOOL_GUIDE_TOKENS = 1024


class Unbounded(Exception):
    """The request's size does not bound its cost."""


@dataclass(frozen=True)
class BoundedRequest:
    model: str
    payload: bytes
    bound: Bound


class AnswerReader(ABC):
    """Builds an Answer from one response. Its methods raise ValueError on what the API does not allow."""

    @abstractmethod
    def read_whole(self, data: bytes) -> None: ...

    @abstractmethod
    def read_event(self, data: bytes) -> None: ...

    @abstractmethod
    def answer(self) -> Answer:
        """`stop` is set only if the answer is whole, and `usage` only if it is final."""

    @abstractmethod
    def saw_the_end(self) -> bool:
        """Whether nothing more was to come, so that a broken connection lost nothing."""


class Dialect(ABC):
    provider_api: ClassVar[ProviderApi]
    path: ClassVar[str]  # After the provider's base URL.
    reader: ClassVar[type[AnswerReader]]
    passed_headers: ClassVar[tuple[str, ...]] = ()  # All that an agent may tell the provider in headers.

    def bound(self, body: Json, terms: Terms) -> BoundedRequest:
        """Hold the request to the terms, and work out the most that it can use. Raises Unbounded."""
        model = body.get("model")
        if not isinstance(model, str):
            raise Unbounded("it names no model")
        sampling = {"temperature": terms.temperature, "top_p": terms.top_p}
        body = body | {name: value for name, value in sampling.items() if value is not None}
        try:
            if terms.only_tools is not None:
                self.keep_only_tools(body, terms.only_tools)
            unsized_tokens = self.unsized_tokens(body) + TEMPLATE_TOKENS
            output_tokens = self.limit_output(body, terms)
        except (AttributeError, TypeError, KeyError):
            raise Unbounded("it is not shaped as the API requires") from None
        if body.get("tools"):
            unsized_tokens += TOOL_GUIDE_TOKENS
        payload = msgspec.json.encode(body)
        bound = Bound(len(payload) + unsized_tokens, output_tokens, self.reaches_long_cache(payload))
        return BoundedRequest(model, payload, bound)

    @abstractmethod
    def unsized_tokens(self, body: Json) -> int:
        """The input tokens that its bytes do not cover, such as those of images. Raises Unbounded."""

    @abstractmethod
    def limit_output(self, body: Json, terms: Terms) -> int:
        """Write the output limit into the body, and return it."""

    def keep_only_tools(self, body: Json, names: frozenset[str]) -> None:
        body["tools"] = [tool for tool in body.get("tools") or [] if tool.get("name") in names]
        if not body["tools"]:
            for field in ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(field, None)

    def reaches_long_cache(self, payload: bytes) -> bool:
        return False

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}


def allow_only(kind: str, found: Iterable[object], allowed: Iterable[object]) -> None:
    """Lists name what is allowed, so that a feature that a provider adds later is refused, not unpriced."""
    choices = list(allowed)
    for each in found:
        if each not in choices:
            raise Unbounded(f"the {kind} {str(each)[:80]!r} has a cost that the gateway cannot bound")


def fields_set(body: Json) -> list[str]:
    return [name for name, value in body.items() if value is not None]


def lowest_limit(terms: Terms, *asked: object) -> int:
    return min([terms.max_output_tokens, *(each for each in asked if type(each) is int and each > 0)])
