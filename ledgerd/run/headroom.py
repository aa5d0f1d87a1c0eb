"""Whether a block that starts now is likely to finish under the cap, and what cap it would take."""

from collections.abc import Mapping
from statistics import fmean

from ledgerd.core import attempts
from ledgerd.core.pricing import month_of
from ledgerd.core.state import AttemptState, LedgerState, PlanState
from ledgerd.log.ledger import now_ms
from ledgerd.plans.prices import Prices
from ledgerd.plans.trial import Trial
from ledgerd.text.figures import dollars, up_to_a_cent
from ledgerd_contracts.codes import Cause, Reason, State


class Headroom:
    """A request's worst case must still fit when the attempts have spent, or the cap would end them half done."""

    def __init__(self, state: LedgerState, plan: PlanState, trial: Trial, prices: Prices) -> None:
        self._state, self._plan, self._trial, self._prices = state, plan, trial, prices
        self._dearest_microusd, self._was_too_little = 0, False
        for attempt in plan.attempts:
            self.see(attempt)

    def see(self, attempt: AttemptState) -> None:
        self._dearest_microusd = max(self._dearest_microusd, attempt.own_microusd)
        self._was_too_little |= attempt.cause is Cause.CAP_REACHED

    def refusal(self, holds: Mapping[int, int], case: int) -> Reason | None:
        if not (request := self._request_microusd(case)):
            return None
        # A block that would run alone need only be as dear as the dearest so far, or a small cap would run nothing.
        is_sure = self._plan.open_attempts or self._was_too_little
        spent = sum(holds.values()) if is_sure else min(sum(holds.values()), len(holds) * self._dearest_microusd)
        return attempts.lacks_room(self._state, self._plan, month_of(now_ms()), spent + request)

    def advice(self, holds: Mapping[int, int], case: int) -> str:
        plan, request = self._plan, self._request_microusd(case, grown=True)
        least = plan.committed_microusd + sum(holds.values()) + request
        said = f"They need a cap of {dollars(up_to_a_cent(least))}"
        costs = [each.drawn_microusd for each in plan.attempts if each.state is State.SUCCEEDED and not each.reused]
        if costs and (later := len(plan.unstarted_units()) - len(holds)) > 0:
            said += f", and the whole study about {dollars(up_to_a_cent(least + round(later * fmean(costs))))}"
        tokens = max(arm.setup.max_output_tokens for arm in self._trial.arms)
        why = f" One request reserves up to {dollars(request)}, at a `max_output_tokens` of {tokens:,}."
        return f"{said}.{why * bool(request)}"

    def _request_microusd(self, case: int, grown: bool = False) -> int:
        estimate = self._trial.request_microusd(case, self._prices, grown or self._was_too_little)
        return estimate and max(estimate, self._plan.largest_reservation_microusd)
