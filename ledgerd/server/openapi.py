"""The API's description, from the routes' own signatures."""

import inspect
import json
import re
from typing import Any

import msgspec
from aiohttp import web

from ledgerd import __version__
from ledgerd.core.state import PlanState
from ledgerd.server.routes import ROUTES
from ledgerd.server.routing import Route
from ledgerd_contracts.views import ErrorView

Schema = dict[str, Any]

SIGNATURE = (
    'RFC 9421 with Ed25519. Signature-Input is exactly: sig=("@method" "@path" "@query" "content-digest");'
    'created=SECONDS;nonce="32 hex digits";keyid="KEY ID";tag="TAG". Take TAG and the clock from /v1/health. '
    "Content-Digest is the body's sha-256, also when it is empty. A request on the unix socket needs no signature."
)
# Generated clients name their classes after the schemas, so these keep the names that they were released under.
_RELEASED_NAMES = {"ExecutionResult": "Haul", "Heartbeat": "Pulse"}
_RAW = (bytes, web.StreamResponse)


def document() -> Schema:
    used = [ErrorView, *(kind for each in ROUTES for kind in (each.result, *(p.annotation for p in each.parameters)))]
    kinds = [each for each in dict.fromkeys(used) if each not in (*_RAW, PlanState)]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    known: dict[object, Schema] = dict(zip(kinds, schemas, strict=True))
    known |= {kind: {"type": "string"} for kind in (*_RAW, PlanState)}
    paths: Schema = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, known)
    scheme = {"type": "apiKey", "in": "header", "name": "Signature", "description": SIGNATURE}
    described = {
        "openapi": "3.1.0",
        "info": {"title": "ledgerd", "version": __version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"signature": scheme}},
    }
    text = re.sub(
        rf'\b({"|".join(_RELEASED_NAMES)})(?=")', lambda name: _RELEASED_NAMES[name[0]], json.dumps(described)
    )
    return dict(json.loads(text))


def _operation(route: Route, known: dict[object, Schema]) -> Schema:
    in_path = re.findall(r"\{(\w+)\}", route.path)
    error = {"application/json": {"schema": known[ErrorView]}}
    operation: Schema = {
        "operationId": route.handler.__name__,
        "description": inspect.getdoc(route.handler),
        "security": [] if route.roles is None else [{"signature": []}],
        **({} if route.roles is None else {"x-roles": sorted(route.roles)}),
        "parameters": [
            {
                "name": each.name,
                "in": "path" if each.name in in_path else "query",
                "required": each.default is each.empty,
                "schema": known[each.annotation],
            }
            for each in route.parameters
            if each.name != "body"
        ],
        "responses": {
            "200": {
                "description": "Done, and on disk.",
                "content": {route.media_type: {"schema": known[route.result]}},
            },
            "default": {
                "description": "400 bad input, 401 no key, 403 no role, 409 refused, 413 too large, 429 too fast.",
                "content": error,
            },
        },
    }
    for body in (each for each in route.parameters if each.name == "body"):
        media_type = "application/octet-stream" if body.annotation is bytes else "application/json"
        operation["requestBody"] = {"required": True, "content": {media_type: {"schema": known[body.annotation]}}}
    return operation
