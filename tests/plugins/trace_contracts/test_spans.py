import pytest

from ledgerd_plugins.trace_contracts import evaluate
from tests.plugins.trace_contracts.traces import call, contract, holds


@pytest.mark.parametrize(
    ("span", "kind"),
    [
        ({"kind": "Retrieval"}, "RETRIEVER"),
        ({"kind": "unknown", "toolName": "a"}, "UNKNOWN"),
        ({"kind": 3, "attributes": {"inference.observation_kind": "guardrail"}}, "GUARDRAIL"),
        ({"attributes": {"openinference.span.kind": "judge"}}, "UNKNOWN"),
        ({"attributes": {"gen_ai.operation.name": "invoke_workflow", "tool.name": "a"}}, "CHAIN"),
        ({"attributes": {"toolName": "a"}}, "UNKNOWN"),
        ({"attributes": {"tool.name": ""}}, "UNKNOWN"),
        ({"name": "FUNCTION/llm"}, "TOOL"),
        ({"name": "openai.Chat-Completions"}, "LLM"),
        ({"name": "my_llm"}, "LLM"),
        ({"name": "fullmoon"}, "UNKNOWN"),
        ({"name": "llm\n"}, "UNKNOWN"),
        ({"model": ""}, "UNKNOWN"),
        ({"name": 1, "attributes": [], "status": []}, "UNKNOWN"),
    ],
)
def test_the_first_source_decides_the_kind(span, kind):
    assert holds({"kind": kind}, span)


@pytest.mark.parametrize(
    ("count", "status"),
    [
        ("7", "pass"),
        (" 7.0 ", "pass"),
        ("8", "fail"),
        ("0_1", "fail"),
        ("nan", "fail"),
        (True, "fail"),
        (10**400, "fail"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_token_attribute_is_a_finite_number_or_its_text(count, status):
    span = {"kind": "llm", "inputTokens": "1", "outputTokens": 3, "attributes": {"tokens.in": count}}
    assert evaluate({"name": "c", "llm": {"maxTotalTokens": 10}}, [span]).status == status


@pytest.mark.parametrize(
    ("arguments", "types"),
    [
        (None, ["null"]),
        ("true", ["boolean"]),
        ("[NaN]", ["string"]),
        ("", ["string"]),
        ("1e999", []),
        ("9" * 5000, []),
        ("[" * 100_000 + "]" * 100_000, []),
    ],
    ids=lambda value: str(value)[:8],
)
def test_arguments_are_decoded_as_strict_json(arguments, types):
    def has_type(name):
        document = contract("argument", p={"tool": "a"}, pointer="", check={"op": "type", "type": name})
        return evaluate(document, [call("a", args=arguments)]).status == "pass"

    assert list(filter(has_type, ["null", "boolean", "string", "number", "array"])) == types


@pytest.mark.parametrize(
    ("pointer", "status"),
    [("/~01/1", "pass"), ("/~01/01", "fail"), ("/~01/+1", "fail"), ("/~01/2", "fail"), ("/~01/" + "1" * 5000, "fail")],
    ids=lambda value: value[:8],
)
def test_pointers_take_only_plain_indices(pointer, status):
    document = contract("argument", p={"tool": "a"}, pointer=pointer, check={"op": "exists"})
    assert evaluate(document, [call("a", args={"~1": [0, 1]})]).status == status


def test_patterns_take_flags_odd_text_and_costly_input():
    assert holds({"name": {"$regex": "^É$", "flags": "gimu"}}, {"name": "\ud800\né"})
    assert not holds({"name": {"$regex": "^(a+)+$", "flags": ""}}, {"name": "a" * 10_000 + "!"})
