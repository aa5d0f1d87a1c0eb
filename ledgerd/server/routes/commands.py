"""What people sign, and the keys that they sign with."""

from typing import TypeVar

from ledgerd.analysis.comparisons import is_inconclusive
from ledgerd.core import governance, keys
from ledgerd.core.envelope import command_in, from_base64, key_id, signer_of
from ledgerd.core.people import Holder
from ledgerd.core.sample_size import unfit_for_extension
from ledgerd.errors import BadInput, Forbidden, Refusal
from ledgerd.log.ledger import now_ms
from ledgerd.server.routing import ANY_KEY, ANYONE, Call, Routes
from ledgerd.text.figures import dollars
from ledgerd.text.refusals import refusal
from ledgerd_contracts import views
from ledgerd_contracts.codes import Reason, Role
from ledgerd_contracts.commands import (
    Command,
    Envelope,
    ExtensionOrder,
    Invitation,
    Joining,
    KeyRevocation,
    PlanCommand,
)

MAX_COMMAND_BYTES = 3 * 2**20  # An entry must stay under 4 MB.
MAX_JOINING_BYTES = 4096

CommandT = TypeVar("CommandT", bound=Command)

route = Routes()


def command_of(envelope: Envelope, *kinds: type[CommandT]) -> CommandT:
    try:
        if not isinstance(command := command_in(envelope), kinds):
            raise ValueError("this route does not take its kind")
    except ValueError as error:
        raise BadInput(f"The signed command is not valid: {error}.") from None
    return command


def obey(call: Call, signed: views.SignedCommand, plan: str = "", labels_blob: str | None = None) -> None:
    """Raises Refusal."""
    if call.at_socket:
        call.ledger.decide(keys.enrol_owner, signed.public_key)
    elif signer_of(signed.envelope, call.state.keys) != call.key:
        raise Forbidden("A command must be sent by the key that signed it.", code=Reason.BAD_SIGNATURE)
    decision = call.ledger.decide(governance.accept_command, signed.envelope, labels_blob)
    if decision is Reason.APPROVER_CAP:
        cap = call.state.cap_of(call.state.holders[signer_of(signed.envelope, call.state.keys) or ""])
        raise refusal(decision, plan, f"The most is {dollars(cap.max_microusd or 0)}.")
    if isinstance(decision, Reason):
        raise refusal(decision, plan)
    call.app.runs.announce_change()


@route("POST", "/blobs", [Role.APPROVER])
async def store_reason(call: Call, body: bytes) -> str:
    """Stores the text that a command gives as its reason, and gives its digest."""
    return call.ledger.put(call.app.services.gateway.scrubber.answer(body))


@route("POST", "/commands", [Role.APPROVER, Role.ADMIN], MAX_COMMAND_BYTES)
async def accept_command(call: Call, body: views.SignedCommand) -> views.Status:
    """An authorization, revocation, recovery, regrade or extension. Sending one twice is harmless."""
    command = command_of(body.envelope, PlanCommand)
    plan = call.state.plans.get(command.plan)
    if plan and isinstance(command, ExtensionOrder) and not unfit_for_extension(plan) and not is_inconclusive(plan):
        raise refusal(Reason.ALREADY_DECIDED, command.plan)
    obey(call, body, command.plan)
    return call.app.status(call.state.plans[command.plan])


@route("GET", "/address", [Role.ADMIN])
async def address(call: Call) -> views.Address:
    """What an invitation must tell a laptop."""
    if call.app.address is None:
        message = "This daemon is not shared. Stop it, and start it with: ledgerd serve --listen HOST:PORT"
        raise Refusal(message, code="not_shared")
    return call.app.address


@route("GET", "/keys", [Role.ADMIN, Role.AUDITOR])
async def list_keys(call: Call) -> list[views.KeyView]:
    """Keys, and the invitations that have not been used."""
    invited = [
        views.KeyView(
            key,
            each.name,
            sorted(each.roles),
            "invited" if each.expires_ms > now_ms() else "expired",
            None,
            each.expires_ms,
        )
        for key, (each, _) in call.state.invitations.items()
    ]
    return [*map(_key_view, call.state.holders.values()), *invited]


@route("POST", "/keys", [Role.ADMIN])
async def manage_keys(call: Call, body: views.SignedCommand) -> list[views.KeyView]:
    """An invitation, or the revocation of a key or an invitation."""
    kinds: tuple[type[Command], ...] = (Invitation, KeyRevocation)
    command_of(body.envelope, *kinds)
    obey(call, body)
    return await list_keys(call)


@route("POST", "/join", ANYONE, MAX_JOINING_BYTES)
async def join(call: Call, body: Envelope) -> views.KeyView:
    """Enrols a key, on a command signed with an invitation's key."""
    joining = command_of(body, Joining)
    if isinstance(decision := call.ledger.decide(keys.join, body), Reason):
        raise refusal(decision, "")
    return _key_view(call.state.holders[key_id(from_base64(joining.public_key))])


@route("GET", "/me", ANY_KEY)
async def me(call: Call) -> views.KeyView | None:
    """The caller's own key. At the socket, none is needed."""
    return _key_view(call.holder) if call.holder else None


def _key_view(holder: Holder) -> views.KeyView:
    return views.KeyView(
        holder.key, holder.name, sorted(holder.roles), "revoked" if holder.revoked else "enrolled", holder.since_ms
    )
