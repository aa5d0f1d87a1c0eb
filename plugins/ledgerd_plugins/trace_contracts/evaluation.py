"""Judging spans against contracts."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from ledgerd_plugins.trace_contracts.builder import ContractBuilder
from ledgerd_plugins.trace_contracts.errors import ContractError, PredicateRaised
from ledgerd_plugins.trace_contracts.parsing import Contract, Document, parse
from ledgerd_plugins.trace_contracts.predicates import Predicate
from ledgerd_plugins.trace_contracts.rules import Problem, Rule
from ledgerd_plugins.trace_contracts.spans import RawSpan
from ledgerd_plugins.trace_contracts.traces import Trace, read_trace
from ledgerd_plugins.trace_contracts.values import compact_json
from ledgerd_plugins.trace_contracts.verdicts import (
    CHECKER_VERSION,
    Cause,
    CombinedVerdict,
    Status,
    Verdict,
    Violation,
    digest_of,
    worst,
)

LISTED_VIOLATIONS_MAX = 100

_INCOMPLETE = Problem("the trace is incomplete, and a missing span could break this rule", Cause.INCOMPLETE_TRACE)


class _Outcome(NamedTuple):
    status: Status
    problems: list[Problem]


def evaluate(
    document: Document, spans: Iterable[RawSpan], *, run: RawSpan | None = None, complete: bool = True
) -> Verdict:
    """Judge spans against one contract. Pass `complete=False` if any span may be missing."""
    return _judge(parse(document), read_trace(spans, run, complete))


def evaluate_all(
    documents: Iterable[Document], spans: Iterable[RawSpan], *, run: RawSpan | None = None, complete: bool = True
) -> CombinedVerdict:
    """Judge spans against several contracts. The status is their worst, and the score their mean."""
    if isinstance(documents, Mapping | ContractBuilder | Contract):
        raise ContractError("expected a list of contracts, got one contract")
    contracts = [parse(document) for document in documents]
    if not contracts:
        raise ContractError("there is no contract to judge the trace against")
    trace = read_trace(spans, run, complete)
    verdicts = [_judge(contract, trace) for contract in contracts]
    return CombinedVerdict(
        status=worst(verdict.status for verdict in verdicts),
        score=sum(verdict.score for verdict in verdicts) / len(verdicts),
        verdicts=verdicts,
        checker_version=CHECKER_VERSION,
        digest=digest_of([verdict.digest for verdict in verdicts]),
    )


def _judge(contract: Contract, trace: Trace) -> Verdict:
    scoped = trace if contract.scope is None else _narrow(trace, contract.scope)
    rules: dict[str, Status] = {}
    violations: list[Violation] = []
    statuses_by_set: list[list[Status]] = []
    for rule_set in contract.rule_sets:
        statuses_by_set.append([])
        for label, rule in rule_set.labelled():
            status, problems = _decide(rule, scoped) if isinstance(scoped, Trace) else _Outcome(Status.ERROR, [scoped])
            statuses_by_set[-1].append(status)
            # A base label "a/b" can coincide with rule "b" of alternative "a"; neither may hide the other's failure.
            rules[label] = worst([status, rules.get(label, status)])
            violations += [Violation(label, problem.span_id, problem.reason, problem.cause) for problem in problems]
    units, *alternatives = statuses_by_set
    if alternatives:
        overall = [worst(statuses) for statuses in alternatives]
        units.append(Status.PASS if Status.PASS in overall else worst(overall))
    assumptions = list(dict.fromkeys(_assumptions(contract, trace)))
    return Verdict(
        name=contract.name,
        status=worst(units),
        score=units.count(Status.PASS) / len(units),
        rules=rules,
        violations=violations,
        assumptions=assumptions,
        checker_version=CHECKER_VERSION,
        digest=digest_of(contract.name, units, list(rules.items()), violations, assumptions),
    )


def _narrow(trace: Trace, scope: Predicate) -> Trace | Problem:
    try:
        roots = trace.select(scope)
    except PredicateRaised as raised:
        return Problem(f"in the scope, {raised}", Cause.PREDICATE_RAISED, raised.span_id)
    if len(roots) == 1 and roots[0].certain:
        return trace.under(roots[0].span)
    found = str(len(roots)) if all(root.certain for root in roots) else f"possibly {len(roots)}"
    return Problem(
        f"the scope needs exactly one span where {scope.describe()}, and found {found}", Cause.NO_SINGLE_SCOPE
    )


def _decide(rule: Rule, trace: Trace) -> _Outcome:
    try:
        found = rule.problems(trace)
        problems = list(islice(found, LISTED_VIOLATIONS_MAX))
        unlisted = [problem.cause for problem in found]
    except PredicateRaised as raised:
        return _Outcome(Status.ERROR, [Problem(str(raised), Cause.PREDICATE_RAISED, raised.span_id)])
    if unlisted:
        problems.append(Problem(f"and {len(unlisted)} more", min(unlisted, key=list(Cause).index)))
    if not problems and not trace.complete and rule.needs_whole_trace(trace):
        problems.append(_INCOMPLETE)
    return _Outcome(Status.FAIL if problems else Status.PASS, problems)


def _assumptions(contract: Contract, trace: Trace) -> Iterator[str]:
    users = [("the scope", contract.scope)] if contract.scope else []
    users += [(f"rule {label}", predicate) for label, rule in contract.labelled() for predicate in rule.predicates()]
    for user, predicate in users:
        for name in predicate.custom_names():
            yield f"{user} trusts the custom predicate {compact_json(name)}, whose code is not in the document"
    if not trace.complete:
        yield "the trace is incomplete, and the spans that remain are taken as accurate"
        if contract.scope:
            yield "no missing span is a second match for the scope"
