"""Shows an approver what somebody else's plan will run and may cost, before they sign for it."""

import sys

import typer

from ledgerd.errors import Refusal
from ledgerd.money import dollars
from ledgerd.remote import Remote
from ledgerd.reporting.phrases import count, short
from ledgerd.terminal import quoted, tell
from ledgerd_contracts.codes import Isolation, Role
from ledgerd_contracts.views import Briefing, Status
from trialctl.client import Client
from trialctl.summaries import describe_preview

LINES_SHOWN = 40
FILES_SHOWN = 20


def before_signing(client: Client, status: Status, cap_microusd: int, isolation: Isolation, yes: bool) -> None:
    me = client.me() if isinstance(client.place, Remote) else None
    if me and Role.APPROVER not in me.roles:
        raise Refusal(
            f"Plan {short(status.plan)} is frozen, and this key is no approver's. This command spent nothing. "
            f"An approver signs with `trialctl authorize {short(status.plan)} --max-usd N`, and you then submit "
            "without --max-usd.",
            code="role_missing",
        )
    if status.submitter == (me.name if me else "owner"):
        return
    tell(describe_briefing(client.briefing(status.plan)))
    loose = ", with NO SANDBOX" * (isolation is Isolation.NONE)
    if (
        sys.stdin.isatty()
        and not yes
        and not typer.confirm(f"\nSign for up to {dollars(cap_microusd)}{loose}?", err=True)
    ):
        raise Refusal("Nothing was signed or spent.", code="not_signed")


def describe_briefing(briefing: Briefing) -> str:
    design, files = briefing.preview.design, briefing.study_files
    parts = [describe_preview(briefing.preview), "", f"Submitted by {briefing.submitter}."]
    parts.append(
        "It runs programs that the study supplies." if design.runs_study_code else "It runs no code of the study's."
    )
    parts += [f"Warning: {each}" for each in briefing.preview.warnings]
    texts = briefing.settings | {
        f"arm {arm}, {name}": text for arm, own in briefing.arms.items() for name, text in own.items()
    }
    more = [f"and {len(files) - FILES_SHOWN} more"] * (len(files) > FILES_SHOWN)
    texts |= {"the first case": briefing.example_prompt, "the cases' files": "\n".join(files[:FILES_SHOWN] + more)}
    for title, text in texts.items():
        if lines := text.splitlines():
            parts += [
                "",
                title,
                quoted("\n".join(line[:400] + " [cut]" * (len(line) > 400) for line in lines[:LINES_SHOWN])),
            ]
            parts += [f"  and {count(len(lines) - LINES_SHOWN, 'more line')}: see plan --json"] * (
                len(lines) > LINES_SHOWN
            )
    return "\n".join(parts)
