"""Inviting, joining and revoking keys."""

import hashlib
import secrets
import ssl
import time
from contextlib import suppress
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from ledgerd.auth.keys import signed, user_key
from ledgerd.auth.remote import InvitationCode, Remote
from ledgerd.core.envelope import key_id, sign_command, to_base64
from ledgerd.core.people import same_name
from ledgerd.errors import BadInput, CheckFailed, NoDaemon, Refusal
from ledgerd.text.figures import moment, short
from ledgerd_contracts.codes import Role
from ledgerd_contracts.commands import Invitation, Joining, KeyRevocation
from ledgerd_contracts.views import KeyView
from trialctl.daemon.client import CONNECT_TIMEOUT_S, Client
from trialctl.daemon.pins import keep_pin
from trialctl.display import output

SHORTEST_KEY_PREFIX = 6


def invite(client: Client, roles: list[Role], name: str | None, validity_ms: int) -> tuple[str, KeyView]:
    address, key = client.address(), Ed25519PrivateKey.generate()
    public_key, expires_ms = key.public_key().public_bytes_raw(), time.time_ns() // 1_000_000 + validity_ms
    invitation = Invitation(
        secrets.token_hex(16),
        client.health().ledger,
        to_base64(public_key),
        tuple(sorted(set(roles))),
        expires_ms,
        name,
    )
    view = next(each for each in client.manage_keys(signed(invitation)) if each.key == key_id(public_key))
    return str(InvitationCode.of(address, client.checkpoint().verifier_key, key.private_bytes_raw())), view


def join(text: str) -> tuple[str, KeyView]:
    code, present = InvitationCode.parse(text), Remote.joined()
    if present and present.url != code.url and present.verifier_key != code.verifier_key:
        advice = "Run `trialctl leave` first, or set another TRIALCTL_HOME. The code is still good."
        raise Refusal(f"This client has joined {present.url}. {advice}", code="already_joined")
    client = Client(remote := _trusted(code))
    public_key = to_base64(user_key().public_key().public_bytes_raw())
    joining = Joining(secrets.token_hex(16), code.verifier_key.partition("+")[0], public_key)
    view = client.join(sign_command(joining, Ed25519PrivateKey.from_private_bytes(code.seed)))
    if client.checkpoint().verifier_key != code.verifier_key:
        raise CheckFailed("The daemon's ledger is not the one that the invitation names.", code="new_identity")
    remote.save()
    # An invitation vouches for a new identity, and never for a rollback of the one that is pinned.
    keep_pin(client, vouched_for=True)
    return code.url, view


def _trusted(code: InvitationCode) -> Remote:
    if not code.generated:
        with suppress(CheckFailed):
            Client(remote := Remote(code.url, code.verifier_key, None)).health()
            return remote
    try:
        url = urlsplit(code.url)
        certificate = ssl.get_server_certificate((url.hostname or "", url.port or 443), timeout=CONNECT_TIMEOUT_S)
    except (OSError, ValueError) as error:
        advice = "If that is not the daemon's address, the admin corrects `public_url` and invites you again."
        raise NoDaemon(f"No TLS server answers at {code.url} ({error}). The code is unused. {advice}") from None
    if hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest() != code.certificate_sha256:
        message = f"{code.url} shows another certificate than the invitation names, so nothing was sent to it."
        raise CheckFailed(f"{message} Ask the admin whether it was replaced.", code="certificate")
    return Remote(code.url, code.verifier_key, certificate)


def revoke(client: Client, wanted: str) -> list[KeyView]:
    live = [each for each in client.list_keys() if each.state != "revoked"]
    chosen = [each for each in live if len(wanted) >= SHORTEST_KEY_PREFIX and each.key.startswith(wanted.lower())]
    if len(chosen) > 1:
        raise BadInput(f"{len(chosen)} keys start with {wanted}. Give more of the id.")
    chosen = chosen or [each for each in live if each.name and same_name(each.name, wanted)]
    if not chosen:
        raise BadInput(f"No key in use has the id or name `{wanted}`. List them with: trialctl keys")
    ledger, own = client.health().ledger, key_id(user_key().public_key().public_bytes_raw())
    for each in sorted(chosen, key=lambda each: (each.state == "enrolled", each.key == own)):
        client.manage_keys(signed(KeyRevocation(secrets.token_hex(16), ledger, each.key)))
    return [replace(each, state="revoked") for each in chosen]


def describe_key(view: KeyView) -> str:
    return f"{view.name} ({', '.join(view.roles)}), with key {short(view.key)}"


def describe_keys(views: list[KeyView]) -> str:
    rows = [
        (
            short(each.key),
            each.name or "-",
            ", ".join(each.roles),
            each.state,
            moment(each.enrolled_ms or each.expires_ms or 0),
        )
        for each in views
    ]
    return output.table(("key", "name", "roles", "state", "since, or until"), rows) if rows else "No keys yet."
