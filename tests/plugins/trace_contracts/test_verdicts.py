import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerd_plugins.trace_contracts import CHECKER_VERSION, ContractError, evaluate, evaluate_all, parse
from tests.plugins.trace_contracts.traces import call, contract

NO_RM = {"name": "c", "tools": {"forbidden": ["rm"]}}
TIMES = st.none() | st.integers(0, 3)


def cleared_by_comparing_every_pair(subject, spans, order):
    guards = [span for span in spans if span is not subject and "g" in span["name"]]
    start, ends = subject["startedAt"], [guard["endedAt"] for guard in guards]
    if start is None or not guards:
        return False
    if order == "start-order":
        return any(guard["startedAt"] is not None and guard["startedAt"] < start for guard in guards)
    return (all if order == "all-occurrences" else any)(end is not None and end <= start for end in ends)


@pytest.mark.parametrize("order", ["start-order", "finish-before-start", "all-occurrences"])
@given(calls=st.lists(st.tuples(st.sampled_from(["g", "s", "gs"]), TIMES, TIMES), max_size=5))
def test_ordering_agrees_with_comparing_every_pair(order, calls):
    spans = [call(*each, spanId=str(index)) for index, each in enumerate(calls)]
    subject, guard = ({"name": {"$regex": letter, "flags": ""}} for letter in "sg")
    verdict = evaluate(contract("neverUnless", p=subject, prior=guard, order=order), spans)
    assert [violation.span_id for violation in verdict.violations] == [
        span["spanId"]
        for span in spans
        if "s" in span["name"] and not cleared_by_comparing_every_pair(span, spans, order)
    ]


@pytest.mark.parametrize("identify", [str, int])
def test_a_scope_follows_a_deep_cycle(identify):
    size = 5_000
    spans = [{"spanId": identify(n), "parentSpanId": identify((n - 1) % size), "name": f"n{n}"} for n in range(size)]
    spans += [call("rm", spanId="inside", parentSpanId=identify(size - 1)), call("rm", spanId="outside")]
    verdict = evaluate({**NO_RM, "scope": {"root": {"name": "n0"}}}, spans)
    assert [violation.span_id for violation in verdict.violations] == ["inside"]


def test_a_scope_root_without_an_id_adopts_no_orphans():
    assert evaluate({**NO_RM, "scope": {"root": {"name": "a"}}}, [{"name": "a"}, call("rm")]).status == "pass"


def test_the_run_is_the_scope_root_then_the_record_then_the_only_root():
    document, spans = {"name": "c", "run": {"requireCompleted": True}}, [{"name": "a", "endedAt": 1}]
    assert evaluate(document, spans).status == "pass"
    assert evaluate(document, spans, run={}).status == "fail"
    assert evaluate({**document, "scope": {"root": {"name": "a"}}}, spans, run={}).status == "pass"


@pytest.mark.parametrize("status", ["running", "failed", "aborted"])
def test_a_run_record_can_state_its_status(status):
    document = {"name": "c", "run": {"allowedStatuses": [status]}}
    assert evaluate(document, [], run={"status": status, "endedAt": 1}).status == "pass"


@pytest.mark.parametrize("check", [{"equals": "x"}, {"oneOf": ["x"]}, {"type": "number"}])
@pytest.mark.parametrize("occurrence", ["all", "any", "first", "last"])
def test_a_verdict_never_quotes_an_argument(check, occurrence):
    document = {
        "name": "c",
        "tools": {"arguments": [{"tool": "a", "pointer": "/k", "occurrence": occurrence, **check}]},
    }
    verdict = evaluate(document, [call("a", 1, spanId="s", args={"k": "hunter2"})])
    assert [violation.span_id for violation in verdict.violations] == ["s"]
    assert "hunter2" not in json.dumps(msgspec.to_builtins(verdict))


def test_the_digest_follows_the_findings():
    first, again, other = (evaluate(NO_RM, [call("rm", spanId=span_id)]) for span_id in ("a", "a", "\ud800"))
    assert first.digest == again.digest != other.digest
    assert first.checker_version == CHECKER_VERSION
    assert msgspec.convert(msgspec.to_builtins(first), type(first)) == first


def test_violations_past_a_hundred_are_only_counted():
    violations = evaluate(NO_RM, [call("rm")] * 150).violations
    assert (len(violations), violations[-1].reason) == (101, "and 50 more")


def test_labels_that_coincide_across_rule_sets_show_the_worse_status():
    alternative = {"id": "a", "rules": contract("eventually", p={"tool": "rm"})["rules"]}
    document = {**contract("never", label="a/r", p={"tool": "rm"}), "alternatives": {"anyOf": [alternative]}}
    verdict = evaluate(document, [call("rm")])
    assert (verdict.rules, verdict.score) == ({"a/r": "fail"}, 0.5)


def test_across_contracts_error_outranks_fail_outranks_pass():
    passes, errs = parse({"name": "p", "tools": {"required": ["rm"]}}), {**NO_RM, "scope": {"root": {"name": "x"}}}
    results = [evaluate_all([passes, NO_RM, errs][:count], iter([call("rm")])) for count in (1, 2, 3)]
    assert [(result.status, result.score) for result in results] == [("pass", 1), ("fail", 1 / 2), ("error", 1 / 3)]
    assert msgspec.to_builtins(results[2])["verdicts"][0]["name"] == "p"
    with pytest.raises(ContractError, match="no contract"):
        evaluate_all([], [])
