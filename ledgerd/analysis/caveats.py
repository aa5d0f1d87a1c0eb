"""What a result cannot vouch for."""

from ledgerd.core.state import PlanState
from ledgerd_contracts.codes import Isolation


def isolation_of(plan: PlanState) -> Isolation | None:
    if not plan.runs_study_code or not plan.runs:
        return None
    return Isolation.NONE if plan.unsandboxed else Isolation.SANDBOX


def void_promises(unsandboxed: bool, unmetered: bool) -> list[str]:
    if not unsandboxed:
        return []
    return [
        "No leaks: the agent could read provider keys and judge-only files.",
        "A hard cap: "
        + ("a subscription paid, unmetered." if unmetered else "with a key, it could spend past the gateway."),
        "Nothing unauthorized, and no cherry-picking: it could reach the daemon's socket, ledger and signing keys.",
    ]
