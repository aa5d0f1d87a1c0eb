import pytest

from ledgerd_plugins.trace_contracts import TraceError, evaluate, spans_from_otlp


def export(*spans, key="scopeSpans"):
    return {"resourceSpans": [{"resource": {}, key: [{"spans": list(spans)}, {}]}]}


def attribute(key, **value):
    return {"key": key, "value": value}


@pytest.mark.parametrize("key", ["scopeSpans", "instrumentationLibrarySpans"])
def test_a_span_keeps_its_ids_times_and_typed_values(key):
    source = {
        "traceId": "t",
        "spanId": "s",
        "parentSpanId": "",
        "name": "n",
        "kind": 3,
        "status": {"code": 2, "message": "m"},
        "startTimeUnixNano": "1700000000000500000",
        "endTimeUnixNano": 1700000000002000000,
        "attributes": [
            attribute("text", stringValue="a"),
            attribute("flag", boolValue=False),
            attribute("whole", intValue="9007199254740993"),
            attribute("real", doubleValue=1.5),
            attribute("bytes", bytesValue="YQ=="),
            attribute("list", arrayValue={"values": [{"intValue": 1}, {"arrayValue": {}}]}),
            attribute("map", kvlistValue={"values": [attribute("empty")]}),
        ],
    }
    values = {"text": "a", "flag": False, "whole": 2**53 + 1, "real": 1.5, "bytes": "YQ==", "list": [1, []]}
    assert spans_from_otlp(export(source, key=key)) == [
        {
            "traceId": "t",
            "spanId": "s",
            "name": "n",
            "status": "error",
            "startedAt": 1700000000000.5,
            "endedAt": 1700000000002,
            "attributes": {**values, "map": {"empty": None}},
        }
    ]


@pytest.mark.parametrize(
    ("code", "status"), [(0, None), (1, "ok"), ("STATUS_CODE_OK", "ok"), ("STATUS_CODE_ERROR", "error")]
)
def test_status_codes_become_words(code, status):
    assert spans_from_otlp(export({"status": {"code": code}}))[0].get("status") == status


def test_a_zero_time_is_unset():
    assert spans_from_otlp(export({"startTimeUnixNano": "0", "endTimeUnixNano": 0})) == [{"attributes": {}}]


def test_calls_a_microsecond_apart_keep_their_order():
    def tool(name, start):
        return {"startTimeUnixNano": str(start), "attributes": [attribute("gen_ai.tool.name", stringValue=name)]}

    spans = spans_from_otlp(export(tool("b", 17 * 10**17 + 1_000), tool("a", 17 * 10**17)))
    assert evaluate({"name": "c", "tools": {"requiredOrder": ["a", "b"]}}, spans).status == "pass"


@pytest.mark.parametrize(
    ("document", "path_end"),
    [
        ({"spans": []}, ""),
        ({"resourceSpans": {}}, "resourceSpans"),
        (export({}, "span"), "resourceSpans[0].scopeSpans[0].spans[1]"),
        (export({"endTimeUnixNano": "soon"}), "endTimeUnixNano"),
        (export({"attributes": {"k": "v"}}), "attributes"),
        (export({"attributes": [attribute("k", boolValue="false")]}), "boolValue"),
        (export({"attributes": [attribute("k", doubleValue="many")]}), "doubleValue"),
    ],
)
def test_a_malformed_export_is_refused(document, path_end):
    with pytest.raises(TraceError) as refused:
        spans_from_otlp(document)
    assert refused.value.path.endswith(path_end)


def test_an_endlessly_nested_attribute_is_refused():
    value = {}
    value["arrayValue"] = {"values": [value]}
    with pytest.raises(TraceError, match="levels deep"):
        spans_from_otlp(export({"attributes": [{"key": "k", "value": value}]}))
