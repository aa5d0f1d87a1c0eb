import pytest

from ledgerd_plugins.trace_contracts import ContractError, TraceError, evaluate, parse
from tests.plugins.trace_contracts.traces import call, contract, holds

NO_RM = {"name": "c", "tools": {"forbidden": ["rm"]}}


@pytest.mark.parametrize("name", ["tool.rm", "function:rm", "Tool/rm"])
@pytest.mark.parametrize("fields", [{}, {"kind": "tool"}, {"toolName": ""}])
def test_a_prefix_does_not_hide_a_forbidden_tool(name, fields):
    assert evaluate(NO_RM, [{"name": name, **fields}]).status == "fail"


@pytest.mark.parametrize(
    "span",
    [
        {"name": "tool.rm", "toolName": "ls"},
        {"name": "tool.rm", "attributes": {"toolName": "ls"}},
        {"name": "tool.rm", "kind": "llm"},
        {"name": "tool.rmdir"},
    ],
)
def test_another_tool_is_not_taken_for_the_forbidden_one(span):
    assert evaluate(NO_RM, [span]).status == "pass"


def test_a_prefixed_name_is_otherwise_the_whole_tool_name():
    tools = {"required": ["rm", "tool.rm"], "forbidden": ["tool.rm"]}
    assert list(evaluate({"name": "c", "tools": tools}, [{"name": "tool.rm"}]).rules.values()) == [
        "fail",
        "pass",
        "fail",
    ]


@pytest.mark.parametrize("value", [[], ["a"], {}, {"a": 1}, {"$regex": "a"}, {"oneOf": []}, float("nan")])
def test_an_attribute_value_that_could_never_match_is_invalid(value):
    with pytest.raises(ContractError) as refused:
        parse(contract("never", p={"attr": {"k": value}}))
    assert refused.value.path.startswith("rules[0].p.attr.k")


def test_one_of_works_on_attributes():
    predicate = {"attr": {"env": {"oneOf": ["dev", "qa"]}}}
    assert [holds(predicate, {"attributes": {"env": env}}) for env in ("qa", "prod", ["qa"])] == [True, False, False]


@pytest.mark.parametrize("status", [{"code": 2}, {"code": "STATUS_CODE_ERROR"}, "Error"])
def test_an_otlp_error_status_fails_the_run(status):
    document = {"name": "c", "run": {"allowedStatuses": ["completed"]}}
    assert evaluate(document, [{"endedAt": 1, "status": status}]).status == "fail"
    assert evaluate(document, [{"endedAt": 1, "status": {"code": 1}}]).status == "pass"


@pytest.mark.parametrize("count", [{"inputTokens": -5}, {"attributes": {"tokens.in": "-5"}}])
def test_a_negative_token_count_is_missing(count):
    verdict = evaluate({"name": "c", "llm": {"maxTotalTokens": 10}}, [{"kind": "llm", "outputTokens": 1, **count}])
    assert (verdict.status, verdict.violations[0].cause) == ("fail", "missing-evidence")


@pytest.mark.parametrize("checks", [{}, {"requireCompleted": False}])
def test_a_run_rule_that_checks_nothing_is_invalid(checks):
    for document in ({"name": "c", "run": checks}, contract("run", **checks)):
        with pytest.raises(ContractError, match="checks nothing"):
            parse(document)


@pytest.mark.parametrize("spans", [{}, "", None, [call("ls"), "rm"]])
def test_a_malformed_trace_is_not_an_innocent_one(spans):
    with pytest.raises(TraceError):
        evaluate(NO_RM, spans)
