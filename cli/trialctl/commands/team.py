"""`invite`, `join`, `leave`, `whoami`, `keys`, `revoke-key` and `open`."""

from typing import Annotated

import typer

from ledgerd.errors import BadInput
from ledgerd.text.figures import moment
from ledgerd.text.terminal import tell
from ledgerd_contracts.codes import Role
from trialctl.commands import options
from trialctl.commands.deferred import launch, membership, output
from trialctl.commands.options import Json

USUAL_INVITATION_MS = 7 * 86_400_000


def invite(
    roles: Annotated[list[Role], typer.Option("--role", case_sensitive=False, help="Repeatable.")],
    name: Annotated[
        str | None,
        typer.Option(parser=options.person, metavar="NAME", help="Whose key it will be. It goes in the log."),
    ] = None,
    validity_ms: Annotated[
        int | None, typer.Option("--expires", parser=options.milliseconds, metavar="TIME", help="[default: 7d]")
    ] = None,
    json: Json = False,
) -> None:
    """Print a one-time code with which somebody joins this daemon."""
    code, view = membership.invite(launch.connect(), roles, name, validity_ms or USUAL_INVITATION_MS)
    output.result(json, {"code": code, "invitation": view}, lambda _: code)
    tell(f"Send it privately. It works once, until {moment(view.expires_ms or 0)}, with: trialctl join CODE")
    if name is None:
        tell("Note: without --name, policy cannot tell that two keys are one person's.")


def join(
    code: Annotated[str, typer.Argument(metavar="CODE", help="From an admin's `trialctl invite`. - reads stdin.")],
    json: Json = False,
) -> None:
    """Enrol this machine's own key with a shared daemon, and use that daemon from now on."""
    import sys

    url, view = membership.join(sys.stdin.read() if code == "-" else code)
    output.result(json, view, lambda _: f"Joined {url} as {membership.describe_key(view)}.")


def leave() -> None:
    """Use a local daemon again. Your key stays enrolled until an admin revokes it."""
    from ledgerd.auth.remote import Remote

    if not Remote.file().exists():
        raise BadInput("This client has joined no shared daemon.")
    Remote.file().replace(left := Remote.file().with_name("remote.left.json"))
    tell(f"Left. To go back, rename {left} to {Remote.file().name}.")


def whoami(json: Json = False) -> None:
    """Show which daemon this client uses, and with which roles."""
    from ledgerd.auth.remote import Remote

    client = launch.connect()
    view = client.me() if isinstance(client.place, Remote) else None
    who = membership.describe_key(view) if view else "its owner"
    output.result(json, {"daemon": client.where, "key": view}, lambda _: f"At {client.where}, you are {who}.")


def keys(json: Json = False) -> None:
    """List the keys, their roles, and open invitations."""
    output.result(json, launch.connect().list_keys(), membership.describe_keys)


def revoke_key(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The start of its id, or a name for all its keys.")],
    json: Json = False,
) -> None:
    """End a key or an invitation, with the authorizations and invitations that it signed."""
    output.result(json, membership.revoke(launch.connect(), key), membership.describe_keys)


def open_pages(browser: options.Browser = True, json: Json = False) -> None:
    """Open the daemon's pages, with a one-time link. They only read."""
    output.offer(launch.connect().link(), browser, json)
