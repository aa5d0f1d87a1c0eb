"""What a provider's errors mean for an attempt."""

import re

from ledgerd_contracts import Cause, Failure

DETAIL_CHARACTERS = 500

_CONTEXT = re.compile(
    r"context_length_exceeded|prompt is too long|maximum context length|exceeds? (the )?context", re.IGNORECASE
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")
_CAPACITY = re.compile(r"overloaded|rate_limit|server_error|api_error|slow_down")


def http_failure(status: int, body: bytes) -> Failure:
    text = body[:65_536].decode(errors="replace")
    if status in (401, 403):
        cause = Cause.KEY_REJECTED
    elif status == 429 or status >= 500:
        cause = Cause.PROVIDER_CAPACITY
    elif status == 413 or _CONTEXT.search(text):
        cause = Cause.CONTEXT_LIMIT
    else:
        cause = Cause.PROVIDER_ERROR
    hint = " (check the model's name and the provider's `base_url`)" if status == 404 else ""
    return Failure(cause, f"HTTP {status}{hint}: {text[:DETAIL_CHARACTERS]}")


def stream_failure(error: object) -> Failure:
    """For an error that arrives inside a 200 response."""
    text = str(error)
    if _CONTEXT.search(text):
        cause = Cause.CONTEXT_LIMIT
    else:
        cause = Cause.PROVIDER_CAPACITY if _CAPACITY.search(text) else Cause.PROVIDER_ERROR
    return Failure(cause, text[:DETAIL_CHARACTERS])


def may_pass(status: int | None, failure: Failure) -> bool:
    """Whether a request that cost nothing is worth sending again. None stands for no connection."""
    return status in (None, 429, 503, 529) and not _NO_CREDIT.search(failure.detail)
