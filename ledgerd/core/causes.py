"""Whose doing each cause of a failed or missing unit is, and what `retries` does about it."""

from ledgerd_contracts.codes import Cause, Party, Reason

_AGENT, _PROVIDER, _OURS = Party.AGENT, Party.PROVIDER, Party.LEDGERD

# The party, and whether the unit gets a new attempt by itself. Retrying an agent's crash would hide it, and what
# is not delivered or not allowed once will not be the second time.
_CAUSES: dict[Cause, tuple[Party, bool]] = {
    Cause.TIMEOUT: (_AGENT, False),
    Cause.TURN_LIMIT: (_AGENT, False),
    Cause.CONTEXT_LIMIT: (_AGENT, False),
    Cause.OUTPUT_LIMIT: (_AGENT, False),
    Cause.ATTEMPT_LIMIT: (_AGENT, False),
    Cause.RESOURCE_LIMIT: (_AGENT, False),
    Cause.DECLINED: (_AGENT, False),
    Cause.USED_TOOL: (_AGENT, False),
    Cause.INVALID_ANSWER: (_AGENT, False),
    Cause.NONZERO_EXIT: (_AGENT, False),
    Cause.MALFORMED_OUTPUT: (_AGENT, False),
    Cause.PROVIDER_ERROR: (_PROVIDER, True),
    Cause.PROVIDER_CAPACITY: (_PROVIDER, True),
    Cause.PROVIDER_UNREACHABLE: (_PROVIDER, True),
    Cause.ANSWER_LOST: (_PROVIDER, True),
    Cause.KEY_REJECTED: (_PROVIDER, True),
    Cause.NO_CREDIT: (_PROVIDER, True),
    Cause.WRONG_MODEL: (_PROVIDER, True),
    Cause.CAP_REACHED: (_OURS, True),
    Cause.PAUSED: (_OURS, True),
    Cause.UNAUTHORIZED: (_OURS, True),
    Cause.CANCELLED: (_OURS, True),
    Cause.DAEMON_DIED: (_OURS, True),
    Cause.WORKER_LOST: (_OURS, True),
    Cause.LAUNCH_FAILED: (_OURS, True),
    Cause.INTERNAL_ERROR: (_OURS, True),
    Cause.HOST_ERROR: (_OURS, False),
    Cause.REQUEST_REFUSED: (_OURS, False),
    Cause.DEFAULT_LIMIT: (_OURS, False),
    Cause.NOT_DELIVERED: (_OURS, False),
    Cause.CONTAMINATED: (_OURS, False),
    Cause.CHANGES_TOO_LARGE: (_OURS, False),
    Cause.RESTORED: (_OURS, False),
}

# The study's or the approver's choice, and not the model's, ends an attempt with these.
LIMITS = frozenset(
    {Cause.TIMEOUT, Cause.TURN_LIMIT, Cause.OUTPUT_LIMIT, Cause.ATTEMPT_LIMIT, Cause.CAP_REACHED}
    | {Cause.RESOURCE_LIMIT, Cause.DEFAULT_LIMIT}
)

CRASHES = (Cause.NONZERO_EXIT, Cause.MALFORMED_OUTPUT)

# A provider's faults that will not pass. Each stops the run, and gives the attempts in flight this cause.
LASTING_FAULTS = {
    Reason.KEY_REJECTED: Cause.KEY_REJECTED,
    Reason.NO_CREDIT: Cause.NO_CREDIT,
    Reason.MODEL_NOT_FOUND: Cause.PROVIDER_ERROR,
    Reason.REQUESTS_REJECTED: Cause.PROVIDER_ERROR,
    Reason.WRONG_MODEL: Cause.WRONG_MODEL,
    Reason.NO_WAY_TO_PROVIDER: Cause.PROVIDER_UNREACHABLE,
    Reason.PROVIDER_OUTAGE: Cause.PROVIDER_CAPACITY,
    Reason.USAGE_WINDOW: Cause.PROVIDER_CAPACITY,
}
# A request that is refused for these does not end its attempt: the agent may ask differently.
NOT_ALLOWED = (Reason.MODEL_NOT_ALLOWED, Reason.ROUTE_NOT_ALLOWED, Reason.UNBOUNDED_REQUEST)
# The caps that attempts share, so that reaching one is no attempt's own doing.
SHARED_CEILINGS = (Reason.MONTHLY_CEILING, Reason.APPROVER_CEILING)
MONEY_CAPS = (Reason.SPENDING_CAP, *SHARED_CEILINGS)


def sorted_as(cause: Cause, request_failed: bool) -> tuple[Party, bool]:
    """Malformed output is the provider's if a request failed, and otherwise what the agent printed."""
    return _CAUSES[Cause.PROVIDER_ERROR if cause is Cause.MALFORMED_OUTPUT and request_failed else cause]
