"""A route is a typed function. Its signature gives what is checked, and what the OpenAPI file says."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from ledgerd.core.people import READING_ROLES, Holder
from ledgerd.core.state import LedgerState, PlanState
from ledgerd.errors import BadInput
from ledgerd.log.ledger import Ledger
from ledgerd.server.app import App
from ledgerd.server.views.statuses import find_plan
from ledgerd_contracts.codes import Role

USUAL_BODY_BYTES = 2**20
UPLOAD = 0  # In place of a size: the operator's `upload_mb`.

ANYONE = None
ANY_KEY = frozenset(Role)
READERS = READING_ROLES

HandlerT = TypeVar("HandlerT", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True)
class Call:
    app: App
    request: web.Request
    holder: Holder | None  # None at the socket, and on the routes that need no key.
    at_socket: bool

    @property
    def ledger(self) -> Ledger:
        return self.app.services.ledger

    @property
    def state(self) -> LedgerState:
        return self.ledger.state

    @property
    def key(self) -> str | None:
        return self.holder.key if self.holder else None


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    roles: frozenset[Role] | None  # Any one of them will do.
    max_bytes: int
    media_type: str
    handler: Callable[..., Awaitable[Any]]
    parameters: list[inspect.Parameter]
    result: Any

    def arguments(self, call: Call, body: bytes) -> dict[str, Any]:
        """`body` is the request's, `plan` is looked up, and the rest come from the path or the query."""
        given, arguments = {**call.request.query, **call.request.match_info}, {}
        for each in self.parameters:
            try:
                if each.name == "body":
                    is_raw = each.annotation is bytes
                    arguments["body"] = body if is_raw else msgspec.json.decode(body, type=each.annotation)
                elif each.annotation is PlanState:
                    arguments[each.name] = find_plan(call.state, given[each.name])
                elif each.name in given:
                    arguments[each.name] = msgspec.convert(given[each.name], each.annotation, strict=False)
                elif each.default is each.empty:
                    raise ValueError("it is missing")
            except (ValueError, RecursionError) as error:
                raise BadInput(f"The request's `{each.name}` is not valid: {error}.") from None
        return arguments


class Routes(list[Route]):
    def __call__(
        self,
        method: str,
        path: str,
        roles: Iterable[Role] | None,
        max_bytes: int = USUAL_BODY_BYTES,
        media_type: str = "application/json",
    ) -> Callable[[HandlerT], HandlerT]:
        def add(handler: HandlerT) -> HandlerT:
            hints = typing.get_type_hints(handler, include_extras=True)
            _, *parameters = inspect.signature(handler).parameters.values()
            allowed = None if roles is None else frozenset(roles)
            self.append(
                Route(method, f"/v1{path}", allowed, max_bytes, media_type, handler, parameters, hints["return"])
            )
            return handler

        return add
