import pytest

from ledgerd_plugins.trace_contracts import (
    ContractBuilder,
    ContractError,
    RulesBuilder,
    custom,
    evaluate,
    explain,
    lint,
    one_of,
    parse,
    regex,
    where,
)
from tests.plugins.trace_contracts.traces import call

A, B = {"tool": "a"}, {"tool": "b"}


def reads_secret(span):
    raise KeyError(span["args"])


def test_sections_build_the_document_one_would_write():
    built = (
        ContractBuilder("c", "Why.")
        .scope(where(kind="AGENT"))
        .run(require_completed=True, max_duration_ms=5)
        .require("a")
        .require("b")
        .forbid("x")
        .allow("a", "b")
        .max_tool_calls(3)
        .max_tool_calls(1, tool="a")
        .require_order("a", "b", mode="all-occurrences")
        .tool_argument("a", "/k", equals=None, occurrence="any")
        .alternative("cheap", RulesBuilder().max_llm_calls(0))
        .alternative("small", RulesBuilder().max_total_tokens(9).allow_models("m"))
    )
    assert built.document() == {
        "name": "c",
        "description": "Why.",
        "scope": {"root": {"kind": "AGENT"}},
        "run": {"requireCompleted": True, "maxDurationMs": 5},
        "tools": {
            "required": ["a", "b"],
            "forbidden": ["x"],
            "allowed": ["a", "b"],
            "maxCalls": 3,
            "maxCallsPerTool": {"a": 1},
            "requiredOrder": ["a", "b"],
            "orderMode": "all-occurrences",
            "arguments": [{"tool": "a", "pointer": "/k", "equals": None, "occurrence": "any"}],
        },
        "alternatives": {
            "anyOf": [
                {"id": "cheap", "llm": {"maxCalls": 0}},
                {"id": "small", "llm": {"maxTotalTokens": 9, "allowedModels": ["m"]}},
            ]
        },
    }
    assert lint(built) == []


def test_rules_build_the_document_one_would_write():
    built = (
        ContractBuilder("c")
        .always("1", where(name=regex("a", "i"), not_=where(model=one_of("m", "n"))))
        .never("2", where(action="write", attr={"k": None}))
        .eventually("3", A)
        .precedes("4", A, B)
        .never_unless("5", B, A, order="start-order")
        .at_most("6", A, 0)
        .tokens_at_most("7", A, 9)
        .run(allowed_statuses=["failed"], label="8")
        .argument("9", A, "", one_of=[1])
        .argument("10", A, "", exists=True)
    )
    assert built.document()["rules"] == [
        {
            "kind": "always",
            "label": "1",
            "p": {"name": {"$regex": "a", "flags": "i"}, "not": {"model": {"oneOf": ["m", "n"]}}},
        },
        {"kind": "never", "label": "2", "p": {"action": "write", "attr": {"k": None}}},
        {"kind": "eventually", "label": "3", "p": A},
        {"kind": "precedes", "label": "4", "a": A, "b": B},
        {"kind": "neverUnless", "label": "5", "p": B, "prior": A, "order": "start-order"},
        {"kind": "atMost", "label": "6", "p": A, "max": 0},
        {"kind": "tokensAtMost", "label": "7", "p": A, "max": 9},
        {"kind": "run", "label": "8", "allowedStatuses": ["failed"]},
        {"kind": "argument", "label": "9", "p": A, "pointer": "", "check": {"op": "oneOf", "values": [1]}},
        {"kind": "argument", "label": "10", "p": A, "pointer": "", "check": {"op": "exists"}},
    ]
    assert evaluate(built, [call("a")]) == evaluate(built.document(), [call("a")])


def test_extending_a_builder_leaves_it_unchanged():
    start = ContractBuilder("c").require("a")
    start.require("b").max_tool_calls(1)
    start.document()["tools"]["required"].append("x")
    assert start.document() == {"name": "c", "tools": {"required": ["a"]}}


def test_a_builder_drops_no_rule_silently():
    with pytest.raises(ContractError, match="already set"):
        ContractBuilder("c").require_order("a", "b").require_order("c", "d")
    with pytest.raises(ContractError, match="exactly one"):
        ContractBuilder("c").argument("r", A, "", equals=1, type="number")


def test_a_custom_predicate_sees_the_spans_that_fit_and_is_noted():
    seen = []
    built = ContractBuilder("c").never("r", where(tool="a", test=seen.append))
    verdict = evaluate(built, [call("a"), call("b")])
    assert (verdict.status, seen) == ("pass", [call("a")])
    assert len(verdict.assumptions) == 1
    assert "append" in verdict.assumptions[0]
    assert "append" in explain(built)


def test_a_negated_custom_predicate_is_noted_too():
    verdict = evaluate(ContractBuilder("c").always("r", where(not_=custom(lambda span: False, "slow"))), [{}])
    assert verdict.status == "pass"
    assert '"slow"' in verdict.assumptions[0]


def test_a_predicate_that_raises_makes_only_its_rule_an_error():
    built = ContractBuilder("c").require("a").forbid("a").never("r", reads_secret)
    verdict = evaluate(built, [call("a", args="hunter2", spanId="s")])
    assert (verdict.status, list(verdict.rules.values())) == ("error", ["pass", "fail", "error"])
    assert verdict.violations[-1].span_id == "s"
    assert "hunter2" not in repr(verdict)


def test_a_scope_that_raises_makes_every_rule_an_error():
    verdict = evaluate(ContractBuilder("c").scope(reads_secret).require("a"), [call("a")])
    assert (verdict.status, verdict.score, verdict.rules) == ("error", 0, {"tools.required[a]": "error"})


def test_an_alternative_that_raises_matters_only_if_no_other_passes():
    built = ContractBuilder("c").alternative("x", RulesBuilder().never("r", reads_secret))
    built = built.alternative("y", RulesBuilder().require("a"))
    assert [evaluate(built, [call(name)]).status for name in "ab"] == ["pass", "error"]


def test_an_async_predicate_is_invalid():
    async def test(span):
        return False

    with pytest.raises(ContractError, match="ordinary function"):
        parse(ContractBuilder("c").always("r", test))
