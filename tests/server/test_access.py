import base64
import json
import socket

import httpx2
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from prometheus_client.parser import text_string_to_metric_families

from ledgerd.auth.request_signatures import signature_base
from ledgerd.core.envelope import sign_command
from ledgerd.server.routes import ROUTES
from ledgerd_contracts.commands import Authorization
from ledgerd_contracts.records import canonical_json
from tests.support.shared import shared_json
from tests.support.wire import Caller

ROLES = ["admin", "approver", "submitter", "rater", "auditor", "worker"]
READERS = "admin approver submitter auditor"
# Written out by hand, so that a change of a route's roles must be made twice.
ALLOWED = {
    "GET /health": None,
    "POST /join": None,
    "POST /stop": "",
    "GET /checkpoint": " ".join(ROLES),
    "GET /me": " ".join(ROLES),
    "GET /doctor": "admin approver submitter",
    "GET /address": "admin",
    "GET /keys": "admin auditor",
    "POST /keys": "admin",
    "POST /commands": "admin approver",
    "POST /blobs": "approver",
    "POST /pieces": "submitter",
    "GET /repositories": "approver submitter",
    "POST /plans/{plan}/proposals": "approver",
    "POST /plans/{plan}/cancel": "admin approver submitter",
    **{f"POST {path}": "submitter" for path in ("/plans", "/plans/{plan}/review/packet", "/plans/{plan}/review/final")},
    **{
        f"POST {path}": "approver submitter"
        for path in ("/missing", "/previews", "/plans/{plan}/runs", "/plans/{plan}/probe")
    },
    "POST /links": READERS,
    **{f"GET /plans/{{plan}}/{part}": READERS for part in ("rounds", "texts")},
    **{f"GET /{path}": READERS for path in ("metrics", "plugins", "receipt", "log", "lookup", "plans", "plans/{plan}")},
    **{
        f"GET /plans/{{plan}}/{part}": READERS
        for part in ("briefing", "units", "unit", "records", "transcripts", "report", "why", "export", "review")
    },
    **dict.fromkeys(
        ("GET /packets/{packet}", "GET /packets/{packet}/draft", "POST /packets/{packet}/links", "POST /labels"),
        "rater submitter",
    ),
    **{
        f"POST /attempts/{{plan}}/{{attempt}}/{each}": "worker"
        for each in ("claim", "heartbeat", "piece", "ask", "relay", "result")
    },
    **{f"POST /offers/{{ticket}}/{each}": "worker" for each in ("next", "heartbeat", "piece", "changes", "report")},
}


def test_every_route_with_every_role_with_none_and_with_a_revoked_key(site):
    assert {f"{each.method} {each.path.removeprefix('/v1')}" for each in ROUTES} == ALLOWED.keys()
    site.configure(top="server.requests_per_second = 10000")
    site.share()
    plan = site.json("freeze", site.study())["plan"]
    callers = {role: Caller(site.laptop(role, role)) for role in ROLES}
    revoked, stranger = Caller(site.laptop("gone", *ROLES)), Caller(site.laptop("spare", "rater"))
    stranger.key = Ed25519PrivateKey.generate()
    site.run("revoke-key", "gone")
    for name, roles in ALLOWED.items():
        method, path = name.split()
        request = (
            method,
            "/v1" + path.format(plan=plan, packet="0" * 12, attempt=0, ticket="0" * 32),
            b"{}" * (method == "POST"),
        )
        keyless = [revoked.send(*request), stranger.send(*request), stranger.send(*request, headers={})]
        assert [each.status_code == 401 for each in keyless] == [roles is not None] * 3, name
        for role, caller in callers.items():
            expected = (200, 400, 409) if roles is None or role in roles.split() else (403,)
            assert caller.send(*request).status_code in expected, (name, role)

    # The route lets an admin in, to revoke. The rules still refuse an admin's authorization.
    admin = callers["admin"]
    order = Authorization("0" * 32, admin.health["ledger"], plan, "model", "sandbox", 0, 2**50, 1, 1, 1, 1)
    for signer, code in ((admin, "role_missing"), (callers["approver"], "bad_signature")):
        body = canonical_json({"envelope": sign_command(order, signer.key), "public_key": ""})
        assert admin.send("POST", "/v1/commands", body).json()["code"] == code
    assert (admin.health["surroundings"], admin.health["pid"]) == ({}, 0)


def test_a_captured_request_cannot_be_replayed_or_changed(site):
    site.share()
    caller = Caller(site.laptop("laptop", "approver"))
    request = "POST", "/v1/blobs?a=1", b"reason"

    def code_of(method, target, body, headers):
        return caller.send(method, target, body, headers).json()["code"]

    captured, unsent = caller.headers(*request), caller.headers(*request)
    assert caller.send(*request, captured).status_code == 200
    assert code_of(*request, captured) == "replayed"
    assert code_of(*request, caller.headers(*request, age_s=600)) == "stale"
    for changed in (
        ("POST", "/v1/blobs?a=2", b"reason"),
        ("POST", "/v1/links?a=1", b"reason"),
        (*request[:2], b"other"),
    ):
        assert code_of(*changed, caller.headers(*request)) == "bad_signature"
    site.run("restart", program="ledgerd")
    assert [code_of(*request, each) for each in (captured, unsent)] == ["stale", "stale"]
    with pytest.raises(httpx2.TransportError):
        httpx2.get(f"http://{site.listen}/v1/health", trust_env=False)


def test_the_signature_base_is_that_of_rfc_9421():
    vector = shared_json("vectors/rfc9421.json")
    *lines, parameters = (line.split(": ", 1) for line in vector["signature_base"].split("\n"))
    base = signature_base({name.strip('"'): value for name, value in lines}, parameters[1])
    assert base.decode() == vector["signature_base"]
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(vector["public"])).verify(
        base64.b64decode(vector["signature_b64"]), base
    )


def test_too_large_and_too_fast_are_refused_before_any_body_is_read(site):
    site.configure(top="server.requests_per_second = 5")
    site.share()
    laptop = site.laptop("laptop", "approver")
    caller = Caller(laptop)
    host, port = site.listen.split(":")
    for headers, status in ((caller.headers("POST", "/v1/blobs"), b"413"), ({}, b"401")):
        with caller.context.wrap_socket(socket.create_connection((host, int(port)), timeout=30)) as connection:
            lines = ["POST /v1/blobs HTTP/1.1", "Host: x", f"Content-Length: {2**40}", *map(": ".join, headers.items())]
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            assert connection.recv(100).split()[1] == status
    refused = next(each for _ in range(5000) if (each := caller.http.get("/v1/health")).is_error)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert laptop.json("list") == []


def test_metrics_and_logs_are_for_machines(site):
    address, site.listen = f"127.0.0.1:{site.reserve_port()}", "127.0.0.1:0"
    site.configure(top=f'monthly_usd = 3\nserver.metrics_listen = "{address}"')
    site.share()
    spent = site.json("submit", site.study(), "--max-usd", 1)["charged_microusd"]
    text = httpx2.get(f"http://{address}/metrics", trust_env=False).text
    samples = {
        (each.name, *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    assert (samples["ledgerd_units", "SUCCEEDED"], samples["ledgerd_month_ceiling_dollars",]) == (12, 3)
    assert samples["ledgerd_charged_dollars_total",] == spent / 1e6
    assert httpx2.get(f"http://{address}/v1/plans", trust_env=False).status_code == 404
    assert all(
        {"time", "level", "message"} <= json.loads(line).keys() for line in site.home.log.read_text().splitlines()
    )
    assert "POST /v1/commands" in [each["route"] for each in site.logged("request")]
