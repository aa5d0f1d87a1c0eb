"""The list of studies, each with its plans and rounds, and one plan's page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ledgerd.core.state import PlanState
from ledgerd.reporting.statuses import awaits_signature, next_steps, stage_of
from ledgerd.server.app import App
from ledgerd.server.pages.progress import Fate, fates_of
from ledgerd.server.pages.verdicts import PENDING, Summary, Verdicts
from ledgerd.server.views.units import named_units
from ledgerd.text.figures import count, short
from ledgerd_contracts.codes import ReviewStage, Verdict
from ledgerd_contracts.views import Status

STUDIES_A_PAGE = 25
PLANS_A_PAGE = 50  # Of one study, when the list shows only that.
LATEST_PLANS = 3  # Of each study in the list.
NEEDY_SHOWN = 10
UNITS_SHOWN = 200

ItemT = TypeVar("ItemT")


@dataclass(frozen=True)
class Entry:
    plan: PlanState
    status: Status
    label: str  # What sets it apart within its study, such as "round 2".
    is_superseded: bool  # A round that a later one has followed, and that nobody need finish.

    @property
    def is_needy(self) -> bool:
        return self.status.units_needing_a_person > 0 and not self.is_superseded


@dataclass(frozen=True)
class Paging:
    first: int
    size: int
    total: int

    @classmethod
    def of(cls, start: int, size: int, total: int) -> "Paging":
        """An address from past the end gives the last page."""
        return cls(start if start < total else max(0, total - 1) // size * size, size, total)

    @property
    def end(self) -> int:
        return min(self.first + self.size, self.total)

    def cut(self, items: Sequence[ItemT]) -> Sequence[ItemT]:
        return items[self.first : self.end]


class Studies:
    def __init__(self, app: App) -> None:
        self._app, self._verdicts = app, Verdicts()
        self._fates: dict[str, tuple[int, dict[Fate, int]]] = {}

    def fates(self, plan: PlanState) -> dict[Fate, int]:
        kept = self._fates.get(plan.digest)
        if kept is None or kept[0] != plan.last_seq:
            kept = self._fates[plan.digest] = plan.last_seq, fates_of(plan)
        return kept[1]

    async def listing(self, search: str, only: str, start: int) -> dict[str, object]:
        """With `only`, all the plans of the study of that name."""
        studies = self._by_study(self._app.services.ledger.state.plans.values())
        everything = [each for entries in studies.values() for each in entries]
        words = search.casefold().split()
        candidates = studies.get(only, []) if only else everything
        asks_for_a_verdict = any(each.upper() in Verdict.__members__ for each in words)
        searched = await self._summaries(candidates if asks_for_a_verdict else ())
        found = defaultdict(list)
        for each in candidates:
            if _matches(each, searched.get(each.plan.digest), words):
                found[each.status.name].append(each)
        if only:
            paging = Paging.of(start, PLANS_A_PAGE, len(found[only]))
            groups = {only: paging.cut(found[only])} if found[only] else {}
        else:
            paging = Paging.of(start, STUDIES_A_PAGE, len(found))
            groups = {name: _notable(found[name]) for name in paging.cut(list(found))}
        needy = [each.status for each in everything if each.is_needy]
        return {
            "search": search,
            "only": only,
            "paging": paging,
            "groups": groups,
            "sizes": {name: len(found[name]) for name in groups},
            "verdicts": await self._summaries(each for entries in groups.values() for each in entries),
            "unsearched": sum(each is PENDING for each in searched.values()),
            "is_empty": not everything,
            "running": sum(each.status.running for each in everything),
            "unsigned": sum(awaits_signature(each.status) and not each.is_superseded for each in everything),
            "needy": needy[:NEEDY_SHOWN],
            "more_needy": len(needy[NEEDY_SHOWN:]),
        }

    async def one(self, plan: PlanState) -> dict[str, object]:
        ledger, name = self._app.services.ledger, plan.design.name
        await ledger.durable()  # The names of its units are read from the disk.
        entries = self._by_study(each for each in ledger.state.plans.values() if each.design.name == name)[name]
        entry = next(each for each in entries if each.plan is plan)
        status = entry.status
        needy = [each.unit for each in plan.needing_a_person()[:UNITS_SHOWN]] if status.units_needing_a_person else []
        return {
            "entry": entry,
            "status": status,
            "siblings": len(entries),
            "steps": _steps(entry),
            "units": named_units(ledger.reader, plan, needy) if needy else [],
            "verdict": (await self._summaries([entry]))[plan.digest],
        }

    async def _summaries(self, entries: Iterable[Entry]) -> dict[str, Summary]:
        return await self._verdicts.of((each.plan, each.status) for each in entries)

    def _by_study(self, plans: Iterable[PlanState]) -> dict[str, list[Entry]]:
        """What is running comes first, and then the newest: among the studies, and within each."""
        plans = sorted(plans, key=lambda each: (each.run is not None, each.began_seq or each.seq), reverse=True)
        rounds: defaultdict[tuple[str, bool], dict[str, int]] = defaultdict(dict)
        for plan in sorted(plans, key=lambda each: each.began_seq):
            if plan.design.exploratory and plan.attempts:  # Numbered as `trialctl rounds` does.
                alike = rounds[plan.design.name, bool(plan.design.rehearsal)]
                alike[plan.digest] = len(alike) + 1
        studies = defaultdict(list)
        for plan in plans:
            alike = rounds[plan.design.name, bool(plan.design.rehearsal)]
            number = alike.get(plan.digest, 0)
            entry = Entry(plan, self._app.status(plan), _label(plan, number), 0 < number < len(alike))
            studies[plan.design.name].append(entry)
        return dict(studies)


def _label(plan: PlanState, round_number: int) -> str:
    design = plan.design
    if design.exploratory:
        return f"round {round_number}" if round_number else "new round"
    kind = "ablation" if design.analysis.sections else "held-out trial" if design.is_on_held_out_cases else "trial"
    return kind if design.round == 1 else f"{kind} {design.round}"


def _notable(entries: list[Entry]) -> list[Entry]:
    """Later rounds and rehearsals must not hide the plan that has the study's verdict."""
    trials = [each for each in entries if each.status.attempts and not each.status.design.exploratory]
    deciding = min(trials, key=lambda each: each.status.rehearsal, default=None)
    return [each for at, each in enumerate(entries) if at < LATEST_PLANS or each.status.running or each is deciding]


def _matches(entry: Entry, summary: Summary | None, words: list[str]) -> bool:
    if not words:
        return True
    status = entry.status
    texts = [status.name, entry.label, stage_of(status), status.submitter or "", "rehearsal" * status.rehearsal]
    texts += [each.verdict for each in summary.lines] if summary else []
    text = " ".join(texts).casefold()
    # A short word such as "2" or "a" would be the start of many a digest by chance.
    return all(word in text or (len(word) >= 4 and status.plan.startswith(word)) for word in words)


def _steps(entry: Entry) -> list[str]:
    status, plan = entry.status, short(entry.status.plan)
    if entry.is_superseded or status.running:
        return []
    steps = next_steps(status)
    if status.grade_errors and not status.grades_awaited:
        cap = " --max-usd N" * bool(status.lacks_authority)
        steps.append(f"Errors in {count(status.grade_errors, 'grade')}. Try again with: trialctl regrade {plan}{cap}")
    if status.finished and status.review is ReviewStage.NOT_BEGUN:
        steps.append(f"Begin its blinded review with: trialctl review packet {plan} -o packet.html")
    elif status.finished and status.review not in (None, ReviewStage.FINAL):
        steps.append(f"Its blinded review is not final. See what is left with: trialctl review status {plan}")
    return steps
