"""The pages that only read: studies, one study, its report, the month's budget and the log."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from ledgerd.core.pricing import month_of
from ledgerd.core.state import LedgerState, PlanState
from ledgerd.log.ledger import now_ms
from ledgerd.reporting import statuses
from ledgerd.reporting.html import render_page
from ledgerd.reporting.statuses import entry_row
from ledgerd.server.app import App
from ledgerd.server.routes.results import report_page
from ledgerd.server.views.statuses import find_plan
from ledgerd.server.views.units import named_units
from ledgerd.text import figures
from ledgerd.text.figures import dollars

ASSETS = Path(__file__).with_name("assets")
PLANS_A_PAGE = 100
ENTRIES_A_PAGE = 100
UNITS_SHOWN = 200

_WORDING = {
    "dollars": dollars,
    "short": figures.short,
    "moment": figures.moment,
    "count": figures.count,
    "stage_of": statuses.stage_of,
    "spending_of": statuses.spending_of,
    "units_done": statuses.units_done,
    "next_steps": statuses.next_steps,
}


async def dashboard_page(app: App, root: str, page: str, query: Mapping[str, str]) -> str | None:
    """None if there is no such page."""
    ledger = app.services.ledger
    number = int(query["from"]) if re.fullmatch(r"[0-9]{1,15}", query.get("from", "")) else None
    match page.split("/"):
        case [""]:
            template, values = "studies", _studies(app, number or 0)
        case ["plans", digest]:
            template, values = "study", _study(app, find_plan(ledger.state, digest))
        case ["plans", digest, "report"]:
            return await report_page(app, find_plan(ledger.state, digest))
        case ["budget"]:
            template, values = "budget", _budget(ledger.state)
        case ["log"]:
            template, values = "log", _log(app, number)
        case _:
            return None
    return render_page(
        ASSETS, "dashboard", template, (), root=root, page=template, origin=ledger.state.origin, **_WORDING, **values
    )


def _month(state: LedgerState) -> dict[str, object]:
    return {
        "month": f"{datetime.fromtimestamp(now_ms() / 1000, UTC):%B %Y}",
        "committed": state.committed_by_month[month_of(now_ms())],
        "ceiling": state.policy.monthly_microusd,
    }


def _studies(app: App, start: int) -> dict[str, object]:
    state = app.services.ledger.state
    plans = sorted(map(app.status, reversed(state.plans.values())), key=lambda each: not each.running)
    return _month(state) | {
        "plans": plans[start : start + PLANS_A_PAGE],
        "older": start + PLANS_A_PAGE if start + PLANS_A_PAGE < len(plans) else None,
        "running": sum(each.running for each in plans),
        "needy": [each for each in plans if each.units_needing_a_person],
        "unsigned": sum(statuses.stage_of(each) == "awaits approval" for each in plans),
    }


def _study(app: App, plan: PlanState) -> dict[str, object]:
    status = app.status(plan)
    needy = [each.unit for each in plan.needing_a_person()[:UNITS_SHOWN]] if status.units_needing_a_person else []
    return {"status": status, "units": named_units(app.services.ledger.reader, plan, needy) if needy else []}


def _budget(state: LedgerState) -> dict[str, object]:
    month = month_of(now_ms())
    by_plan: Counter[str] = Counter()
    for plan in (each for each in state.plans.values() if month_of(each.latest_ms) >= month):
        by_plan[plan.digest] = sum(each.committed_microusd for each in plan.attempts if each.month == month)
    approvers = {each.plain_name: each for each in state.holders.values()}
    return _month(state) | {
        "studies": [(state.plans[digest], amount) for digest, amount in by_plan.most_common() if amount],
        "approvers": [
            (holder.name, amount, state.cap_of(holder))
            for name, holder in approvers.items()
            if (amount := state.committed_by_approver[name, month])
        ],
    }


def _log(app: App, start: int | None) -> dict[str, object]:
    ledger = app.services.ledger
    newest = max(0, ledger.state.size - ENTRIES_A_PAGE)
    first = newest if start is None else min(start, newest)
    return {
        "rows": [entry_row(each) for each in ledger.reader.entries(first, ENTRIES_A_PAGE)][::-1],
        "older": max(0, first - ENTRIES_A_PAGE) if first else None,
        "newer": first + ENTRIES_A_PAGE if first < newest else None,
        "checkpoint": ledger.reader.checkpoint(),
    }
