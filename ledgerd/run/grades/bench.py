"""The daemon's side of a grader's Bench: the final workspace, the sandbox and the judge's one request."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from ledgerd.config import Provider
from ledgerd.core import runs
from ledgerd.core.authority import withdrawn
from ledgerd.core.state import AttemptState, PlanState
from ledgerd.gateway.dialects import DIALECTS
from ledgerd.gateway.served import checked_for_model
from ledgerd.gateway.terms import Terms
from ledgerd.gateway.upstream import stored_answer
from ledgerd.log.ledger import now_ms
from ledgerd.run.agents.premises import Premises
from ledgerd.run.grades import messages
from ledgerd.run.grades.final_workspace import FinalWorkspace, Jobs
from ledgerd.run.services import Services
from ledgerd.run.supervision import unless
from ledgerd.study.panel import Member
from ledgerd_contracts import Answer, Case, Cause, Failure, Job, JobResult, ModelRequest
from ledgerd_contracts.codes import Reason


class Postponed(Exception):
    """The run lost its authority. The grade is still awaited, and the next run takes it up."""


@dataclass
class DaemonBench:
    services: Services
    premises: Premises
    plan: PlanState
    attempt: AttemptState
    member: Member
    case: Case
    workspace: Callable[[], FinalWorkspace]

    async def serve(self, need: messages.Need) -> object:
        match need:
            case messages.Run() if self.member.design.runs_study_code:
                return await self._run(need.job)
            case messages.Ask():
                return await self._ask(need.request)
            case messages.ListPaths():
                return await asyncio.to_thread(self.workspace().paths)
            case messages.Read():
                data = await asyncio.to_thread(self.workspace().read, need.path)
                return [] if data is None else [data]
        raise OSError("the grader ran a program without declaring `runs_study_code`")

    def _require_authority(self) -> None:
        if withdrawn(self.plan, now_ms()):
            raise Postponed

    async def _run(self, job: Job) -> JobResult:
        member = self.member
        jobs = Jobs(self.premises, member.environment, self.case, member.contents, member.timeout_s)
        result = await unless(lambda: withdrawn(self.plan, now_ms()), jobs.run(self.workspace(), job))
        if isinstance(result, Reason):
            raise Postponed
        return result

    async def _ask(self, request: ModelRequest) -> Answer:
        name, judge, provider = self.member.design.name, self.member.design.judge, self.member.provider
        if judge is None or provider is None:
            raise OSError("the grader asked a model without declaring `uses_model`")
        if self.attempt.judgements[name].is_paid:
            return self._paid_answer(request, self.attempt.judgements[name].answer_blob, judge.model, provider)
        self._require_authority()
        terms = Terms(provider, judge.bound.output_tokens, None, None, judge.max_requests - 1, provider.timeout_s)
        session = self.services.gateway.open(self.plan, self.attempt, terms, name)
        # Unstreamed, so that the stored body can be read again as it is.
        answer = await session.ask(ModelRequest(request.api, request.body | {"stream": False}))
        await self.services.ledger.durable()
        if answer.failure and answer.failure.cause is Cause.KEY_REJECTED:
            self.services.ledger.record(runs.halt, self.plan, Reason.KEY_REJECTED)
        return answer

    def _paid_answer(self, request: ModelRequest, blob: str | None, model: str, provider: Provider) -> Answer:
        """The daemon died between the judge's request and its grade. It is never sent again by itself."""
        if blob is None:
            return Answer(failure=Failure(Cause.ANSWER_LOST, "its request was sent, and may have been billed"))
        answer = stored_answer(DIALECTS[request.api], self.services.ledger.reader.blob(blob))
        return checked_for_model(answer, model, provider)
