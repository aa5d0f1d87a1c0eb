"""Takes a worker's result after its attempt was recorded as unknown, even across a restart of the daemon."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ledgerd.core import attempts
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.served import checked_for_model
from ledgerd.gateway.session import Exchange
from ledgerd.gateway.upstream import stored_answer
from ledgerd.log.chain import Frame, decode_entry
from ledgerd.log.store import Reader
from ledgerd.run.attempt import AttemptRun
from ledgerd.run.errand import Haul
from ledgerd.run.preparation import thawed
from ledgerd.run.services import Services
from ledgerd.study.arms import Arm
from ledgerd_contracts import Api, entries
from ledgerd_contracts.codes import Ending, Reason, State


async def adopt(services: Services, plan: PlanState, attempt: AttemptState, haul: Haul) -> bool:
    """Raises NotReady if the plan has drifted."""
    await services.ledger.durable()
    if not attempts.is_adoptable(plan, attempt) or (
        haul.ended_by and haul.ended_by.cause.state is State.RESULT_UNKNOWN
    ):
        return False
    run, reader = AttemptRun(services, thawed(services, plan), plan, attempt), services.ledger.reader
    frames = [decode_entry(data) for data in reader.entries_of_attempt(plan.digest, attempt.number)]
    run.started_ms = next(each.at_ms for each in frames if isinstance(each.body, entries.Prepared))
    for exchange in _exchanges(reader, frames, run.arm):
        run.see(exchange)
        if exchange.answer.failure:
            run.session.fail(exchange.answer.failure)
    adopted = entries.Adopted(*msgspec.structs.astuple(await run.result_of(haul)))
    return not isinstance(services.ledger.decide(attempts.adopt, plan, attempt, adopted), Reason)


def _exchanges(reader: Reader, frames: list[Frame[entries.Event]], arm: Arm) -> Iterator[Exchange]:
    """Those that the provider answered, so that delivery and the served model are checked as in any attempt."""
    asked = {each.body.request: (each.at_ms, each.body) for each in frames if isinstance(each.body, entries.Requested)}
    for frame in frames:
        settled = frame.body
        if isinstance(settled, entries.Settled) and settled.ending is not Ending.FREE and settled.body_blob:
            started_ms, request = asked[settled.request]
            body = msgspec.json.decode(reader.blob(request.body_blob), type=dict[str, Any])
            api = Api.CHAT_COMPLETIONS if "messages" in body else Api.RESPONSES
            dialect = DIALECTS[Api.MESSAGES if arm.terms.provider.api == "anthropic" else api]
            answer = stored_answer(dialect, reader.blob(settled.body_blob))
            yield Exchange(body, checked_for_model(answer, request.model, arm.terms.provider), started_ms, frame.at_ms)
