import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerd.config import Provider
from ledgerd.core.pricing import cost_microusd, worst_case_microusd
from ledgerd.gateway.model_names import is_same_model
from ledgerd.gateway.prefixes import CountedPrefixes
from ledgerd.plans.prices import find_price
from ledgerd.registry import installed
from ledgerd_contracts import Api, Usage
from ledgerd_contracts.dialects import Limits, Unbounded
from ledgerd_contracts.prices import Bound, Price, Rates

DIALECTS = {each.name: each for each in installed().dialects_of()}
LOCAL = Provider("openai", "http://127.0.0.1:1/v1")
QUESTION = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def bound(body, provider=LOCAL):
    return DIALECTS[Api.CHAT_COMPLETIONS].bound(
        body, Limits(100, hostname=provider.hostname, output_limit_field=provider.output_limit_field)
    )


@pytest.mark.parametrize(("asked", "sent"), [({}, 100), ({"max_tokens": 9}, 9), ({"max_completion_tokens": 900}, 100)])
def test_the_gateway_enforces_the_output_limit(asked, sent):
    bounded = bound(QUESTION | asked)
    assert json.loads(bounded.payload)["max_tokens"] == bounded.bound.output_tokens == sent
    assert bounded.bound.input_tokens > len(bounded.payload)


@pytest.mark.parametrize(
    "extra",
    [
        {"n": 2},
        {"web_search_options": {}},
        {"service_tier": "priority"},
        {"tools": [{"type": "web_search"}]},
        {"messages": [{"content": [{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}]}]},
        {"messages": [{"content": [{"type": "file", "file": {"file_id": "f"}}]}]},
        {"messages": ["not an object"]},
    ],
)
def test_what_size_does_not_bound_is_refused(extra):
    with pytest.raises(Unbounded):
        bound(QUESTION | extra)


@pytest.mark.parametrize(
    ("asked", "served", "same"),
    [
        ("name", "name-2026-01-01", True),
        ("name", "name-20260101", True),
        ("org/name", "org/name@main", True),
        ("name-latest", "name-2026-01-01", True),
        ("name-2025-01-01", "name-2026-01-01", False),
        ("name@v1", "name@v2", False),
        ("gpt-4o", "gpt-4o-mini", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("claude-sonnet-4", "claude-sonnet-4-5", False),
    ],
)
def test_snapshots_and_revisions_are_the_same_model(asked, served, same):
    assert is_same_model(asked, served) is same


def test_listed_prices_are_exact_and_round_up():
    price = find_price("p", LOCAL, "gpt-4o-mini")
    assert (price.tiers[0].input, price.tiers[0].output) == ("0.15", "0.6")
    assert cost_microusd(price, Usage(1_000_000, 1)) == 150_001
    assert find_price("p", LOCAL, "no-such-model") is None


@given(st.lists(st.integers(0, 150_000), min_size=5, max_size=5), st.integers(0, 100_000))
def test_no_usage_within_a_bound_costs_more_than_its_worst_case(counts, slack):
    price = find_price("p", Provider("anthropic", "http://127.0.0.1:1"), "claude-sonnet-4-5")
    usage = Usage(*counts)
    limit = Bound(usage.input_total + slack, usage.output, long_cache=bool(usage.cache_write_1h))
    assert cost_microusd(price, usage) <= worst_case_microusd(price, limit)


@pytest.mark.parametrize(
    ("api", "extra"),
    [
        (Api.MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        (Api.MESSAGES, {"speed": "fast"}),
        (Api.MESSAGES, {"mcp_servers": [{}]}),
        (Api.MESSAGES, {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        (Api.MESSAGES, {"messages": [{"content": [{"type": "document", "source": {"type": "url"}}]}]}),
        (
            Api.MESSAGES,
            {"messages": [{"content": [{"type": "tool_result", "content": [{"type": "image", "source": {}}]}]}]},
        ),
        (Api.RESPONSES, {"previous_response_id": "r"}),
        (Api.RESPONSES, {"background": True}),
        (Api.RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "web_search"}]}]}),
        (Api.RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "code_interpreter"}]}]}),
        (Api.RESPONSES, {"input": [{"id": "msg_stored"}]}),
        (Api.RESPONSES, {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": "x"}]}]}),
    ],
)
def test_the_other_apis_refuse_what_size_does_not_bound(api, extra):
    terms = Limits(100)
    assert DIALECTS[api].bound({"model": "m"}, terms).bound.output_tokens == 100
    with pytest.raises(Unbounded):
        DIALECTS[api].bound({"model": "m"} | extra, terms)


@pytest.mark.parametrize(("long_cache", "microusd"), [(False, 3750 + 150), (True, 6000 + 150)])
def test_the_worst_case_takes_all_input_at_its_dearest_rate(long_cache, microusd):
    price = Price("p", "m", (Rates("3", "15", "0.3", "3.75", "6"),))
    assert worst_case_microusd(price, Bound(1000, 10, long_cache)) == microusd


def conversation(*texts, **more):
    return {"model": "m", "messages": [{"role": "user", "content": each} for each in texts], **more}


def bound_after(api, earlier, counted, later):
    prefixes, dialect = CountedPrefixes(), DIALECTS[api]
    bounded = dialect.bound(earlier, Limits(100))
    prefixes.remember(prefixes.tightened(dialect, earlier, bounded)[1], bounded, Usage(counted, 1))
    return prefixes.tightened(dialect, later, dialect.bound(later, Limits(100)))[0].input_tokens


LONG = "word " * 20_000
MARKED = [{"type": "text", "text": LONG, "cache_control": {"type": "ephemeral"}}]
CLEARING = {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}


@pytest.mark.parametrize(
    ("earlier", "counted", "later", "is_tight"),
    [
        (conversation(LONG), 25_000, conversation(LONG, "x" * 9000), True),
        (conversation(MARKED), 25_000, conversation(LONG, "x" * 9000), True),
        (conversation(LONG), 25_000, conversation(LONG.upper(), "x" * 9000), False),
        (conversation(LONG), 25_000, conversation(LONG, "x" * 9000, system="new"), False),
        (conversation(LONG), 25_000, conversation(LONG, "x" * 9000, model="other"), False),
        (conversation(LONG, **CLEARING), 25_000, conversation(LONG, "x" * 9000, **CLEARING), False),
        (conversation(LONG), 12, conversation(LONG, "x" * 9000), False),
    ],
)
def test_a_count_stands_in_for_bytes_only_where_it_must_hold_again(earlier, counted, later, is_tight):
    bound = bound_after("messages", earlier, counted, later)
    assert 34_000 < bound < 35_000 if is_tight else bound > 109_000


def test_images_and_pdfs_are_bounded_by_what_a_model_can_take_and_not_by_their_bytes():
    def file(kind, size):
        return [{"type": kind, "source": {"type": "base64", "data": "A" * size}}]

    image, pdf = (conversation(file(*each)) for each in (("image", 340_000), ("document", 2000)))
    assert 8000 < bound_after("messages", image, 0, image) < 8500
    assert bound_after("messages", image, 0, pdf) == 1_000_000
    assert bound_after("messages", pdf, 3000, conversation(file("document", 2000), "next")) < 4000
    assert bound_after("messages", pdf, 3000, conversation(*[file("document", 2000)] * 2)) == 1_000_000


def test_each_reference_to_a_deferred_tool_counts_its_definition():
    tools = [{"name": "big", "description": LONG, "defer_loading": True}]
    found = [{"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "big"}] * 2}]
    assert (
        bound_after("messages", conversation(LONG, tools=tools), 25_000, conversation(LONG, found, tools=tools))
        > 225_000
    )
