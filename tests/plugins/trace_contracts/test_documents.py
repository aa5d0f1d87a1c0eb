import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerd_plugins.trace_contracts import ContractError, evaluate, explain, lint, load, parse
from tests.plugins.trace_contracts.traces import call, contract

TOOL = {"tool": "a"}
TWINS = {"name": "c", "alternatives": {"anyOf": [{"id": "x", "tools": {"requiredOrder": ["a", "b"]}}] * 2}}


def with_tools(**tools):
    return {"name": "c", "tools": tools}


def refusal(reader, *arguments):
    with pytest.raises(ContractError) as refused:
        reader(*arguments)
    return refused.value


@pytest.mark.parametrize(
    ("document", "path", "words"),
    [
        ({"tools": {}}, "name", "required"),
        ({"name": " "}, "name", "blank"),
        (with_tools(), "", "checks nothing"),
        (with_tools(MAXCAL=1), "tools.MAXCAL", 'did you mean "maxCalls"'),
        (with_tools(limit=1), "tools.limit", "expected one of"),
        (with_tools(maxCalls=True), "tools.maxCalls", "got boolean"),
        (with_tools(maxCalls=1.5), "tools.maxCalls", "whole number"),
        (with_tools(maxCallsPerTool={"": 1}), 'tools.maxCallsPerTool[""]', "blank"),
        (with_tools(requiredOrder=["a", "a"]), "tools.requiredOrder[1]", "twice"),
        (with_tools(maxCalls=1, orderMode="start-order"), "tools.orderMode", "without requiredOrder"),
        (with_tools(arguments=[{**TOOL, "pointer": "/~", "exists": True}]), "tools.arguments[0].pointer", "~0"),
        (with_tools(arguments=[{**TOOL, "pointer": "", "exists": 1}]), "tools.arguments[0].exists", "only true"),
        (with_tools(arguments=[{**TOOL, "pointer": "", "equals": [{1}]}]), "tools.arguments[0].equals[0]", "JSON"),
        ({"name": "c", "run": {"maxDurationMs": 0}}, "run.maxDurationMs", "more than zero"),
        ({"name": "c", "rules": [{"Kind": "never"}]}, "rules[0].Kind", 'did you mean "kind"'),
        (contract("never", p=TOOL, max=1), "rules[0].max", "unknown key"),
        (contract("never", p={"attr": {}}), "rules[0].p", "needs a condition"),
        (contract("never", p={"custom": "os.system"}), "rules[0].p.custom", "unknown key"),
        (contract("never", p={"name": {"$regex": "(?=a)", "flags": ""}}), "rules[0].p.name.$regex", "RE2"),
        (contract("never", p={"name": {"$regex": "*a", "flags": "i"}}), "rules[0].p.name.$regex", "RE2"),
        (contract("never", p={"name": {"$regex": "a", "flags": "y"}}), "rules[0].p.name.flags", "unknown flag"),
        (contract("argument", p=TOOL, pointer="", check={"op": "equals"}), "rules[0].check.value", "required"),
        ({**with_tools(maxCalls=1), **contract("never", label="tools.maxCalls", p=TOOL)}, "rules[0].label", "another"),
        ({"name": "c", "alternatives": {"anyOf": [{"id": "x"}]}}, "alternatives.anyOf[0]", "checks nothing"),
        (TWINS, "alternatives.anyOf[1].id", "another"),
    ],
)
def test_a_refusal_says_where_and_why(document, path, words, capfd):
    error = refusal(parse, document)
    assert error.path == path
    assert words in str(error)
    assert capfd.readouterr().err == ""


def test_documents_past_a_limit_are_refused():
    cycle = {}
    cycle["not"] = cycle
    assert "levels deep" in str(refusal(parse, contract("never", p=cycle)))
    assert "1,000 rules" in str(refusal(parse, with_tools(required=list(map(str, range(1_001))))))
    assert "50,000 values" in str(refusal(parse, with_tools(allowed=list(map(str, range(50_000))))))
    assert "characters" in str(refusal(parse, with_tools(allowed=["a" * 1_000_000])))
    assert "characters" in str(refusal(load, " " * 1_000_001))


def test_a_document_at_the_nesting_limit_works():
    predicate = TOOL
    for _ in range(60):
        predicate = {"not": predicate}
    assert evaluate(load(json.dumps(contract("always", p=predicate))), [call("a")]).status == "pass"
    assert "64 levels" in str(refusal(parse, contract("always", p={"not": predicate})))


def test_a_parsed_contract_does_not_follow_its_document():
    expected = [1]
    parsed = parse(with_tools(arguments=[{**TOOL, "pointer": "", "equals": expected}]))
    expected.append(2)
    assert evaluate(parsed, [call("a", args=[1])]).status == "pass"


def test_labels_write_json_in_one_form():
    document = with_tools(arguments=[{**TOOL, "pointer": "/k", "equals": {"é": [2.0, -0.0, 100.0, 1e-5, 1e-7, 1e21]}}])
    assert list(evaluate(document, []).rules) == ['tools.arguments[0] a /k equals {"é":[2,0,100,0.00001,1e-7,1e+21]}']


def test_json_and_toml_load_alike():
    as_json, as_toml = '\ufeff\n {"name": "c", "tools": {"maxCalls": 1}}', 'name = "c"\n[tools]\nmaxCalls = 1'
    assert (
        load(as_json, None) == load(as_json, "json") == load(as_toml) == load(as_toml, "toml") == with_tools(maxCalls=1)
    )
    assert "unknown format" in str(refusal(load, as_toml, "yaml"))
    assert "expected an object" in str(refusal(load, "[]", "json"))


@pytest.mark.parametrize(
    ("text", "path", "line"),
    [
        ('{"a": 1,\n}', "", 2),
        ('{"a": [{"k": "NaN, {"}, {"k": 1,\n"\\u006b": 2}]}', "a[1].k", 2),
        ('{"a":\n\n[0, -Infinity]}', "a[1]", 3),
        ('{"a": NaN}', "a", 1),
        ('{"a": 1e999}', "a", None),
        ("a = 1\na = 2\n", "", 2),
        ("a = 1\nb = [", "", 2),
        ("a = nan", "a", None),
        ("a = 2020-01-01", "a", None),
        pytest.param("a = " + "9" * 5000, "", None, id="long-toml-integer"),
        pytest.param('{"a": ' + "9" * 5000 + "}", "a", None, id="long-json-integer"),
    ],
)
def test_bad_text_is_refused_with_its_place(text, path, line):
    error = refusal(load, text)
    assert (error.path, error.line) == (path, line)


@pytest.mark.parametrize(
    "text",
    ['{"a":' * 50_000, "a = " + "[" * 50_000, "a." * 5_000 + "a = 1", '"a" . ' * 5_000 + "a = 1"],
    ids=["json", "toml-array", "toml-key", "toml-quoted-key"],
)
def test_deep_text_is_refused(text):
    assert "levels deep" in str(refusal(load, text))


def test_dots_in_toml_strings_and_comments_are_not_nesting():
    dots = "a." * 100
    assert load(f'a = \'{dots}\' # {dots}\nb = """\n"{dots}"""') == {"a": dots, "b": f'"{dots}'}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(st.data(), st.sampled_from([None, True, -1, 0.5, 10**400, "", "\ud800", [], [[]], {}, {"a": {}}, {1: 2}]))
def test_a_damaged_document_is_judged_or_refused_but_never_crashes(data, junk):
    p = {
        "kind": "TOOL",
        "name": {"$regex": "a", "flags": "i"},
        "attr": {"k": 1},
        "not": {"action": {"oneOf": ["read"]}},
    }
    document = {
        **contract("argument", p=p, pointer="/k", check={"op": "oneOf", "values": [1]}, occurrence="last"),
        **with_tools(maxCallsPerTool={"a": 1}, requiredOrder=["a", "b"], orderMode="start-order"),
        "run": {"allowedStatuses": ["failed"], "maxDurationMs": 1},
        "alternatives": {"anyOf": [{"id": "x", "llm": {"allowedModels": ["m"]}}]},
    }
    parent, key = data.draw(st.sampled_from(list(places(document))))
    parent[key] = junk
    try:
        parsed = parse(document)
    except ContractError:
        return
    assert evaluate(parsed, [call("a", 1, 2, args={"k": 1}, attributes={"k": 1})]).status == "fail"
    assert lint(parsed)
    assert explain(parsed)


def test_findings_point_into_the_document():
    assert [(finding.level, finding.code, finding.path) for finding in lint(TWINS)] == [
        ("warning", "tools.order-default-mode", "alternatives.anyOf[0].tools.requiredOrder"),
        ("warning", "tools.order-default-mode", "alternatives.anyOf[1].tools.requiredOrder"),
        ("error", "alternatives.duplicate-id", "alternatives.anyOf"),
    ]


def test_an_explanation_spells_out_defaults_on_one_line_a_rule():
    tools = with_tools(requiredOrder=["a", "b"], arguments=[{**TOOL, "pointer": "", "exists": True}])
    lines = explain({**tools, "description": "Why.", "scope": {"root": {"name": "main"}}}).splitlines()
    assert lines[:3] == ["Contract: c", "Why.", 'Scope: the one span where name is "main", and its descendants.']
    assert "start-order" in lines[-2]
    assert "all of them" in lines[-1]
