"""Checks that judging a trace takes linear time. Run it with: python tests/benchmarks/contracts.py"""

import json
import sys
import time

from ledgerd_plugins.trace_contracts import ContractBuilder, evaluate, one_of, parse, regex, where

SMALL, LARGE = 2_000, 20_000
RATIO_MAX = 15
REPEATS = 7

CONTRACT = parse(
    ContractBuilder("benchmark")
    .scope(where(kind="AGENT"))
    .run(require_completed=True)
    .always("named", where(name=regex("^[a-z]+$")))
    .never("no push", where(action="git-push"))
    .eventually("tested", where(tool="test"))
    .precedes("read first", where(tool="read"), where(tool="edit"))
    .never_unless("edit first", where(tool="test"), where(tool="edit"), order="finish-before-start")
    .never_unless("all read", where(tool="test"), where(tool=one_of("read", "edit")), order="all-occurrences")
    .at_most("calls", where(kind="TOOL"), LARGE)
    .tokens_at_most("tokens", where(kind="LLM"), 100 * LARGE)
    .argument("last edit", where(tool="edit"), "/path", type="string", occurrence="last")
)


def chain_of_spans(count):
    """Each span is the child of the one before, and the list is in reverse: the worst shape for a scope."""
    spans = [{"spanId": "0", "kind": "agent", "name": "main", "startedAt": 0, "endedAt": count}]
    for index in range(1, count):
        name = ("think", "read", "edit", "test")[4 * index // count]
        span = {
            "spanId": str(index),
            "parentSpanId": str(index - 1),
            "name": name,
            "startedAt": index,
            "endedAt": index + 1,
        }
        if name == "think":
            span |= {"model": "m", "inputTokens": 20, "outputTokens": 10}
        else:
            span |= {
                "toolName": name,
                "args": json.dumps({"path": f"{index}.py"}),
                "attributes": {"ledgerd.actions": ["read"]},
            }
        spans.append(span)
    return spans[::-1]


def best_time_s(count):
    spans, times_s = chain_of_spans(count), []
    for _ in range(REPEATS):
        # Processor time, so that other work on the machine does not count.
        started_s = time.process_time()
        verdict = evaluate(CONTRACT, spans)
        times_s.append(time.process_time() - started_s)
        if verdict.status != "pass":
            sys.exit(f"the benchmark's trace should pass: {verdict.violations[0]}")
    return min(times_s)


def main():
    small_s, large_s = best_time_s(SMALL), best_time_s(LARGE)
    print(f"{SMALL:,} spans: {small_s * 1000:.1f} ms")
    print(f"{LARGE:,} spans: {large_s * 1000:.1f} ms")
    print(f"ratio: {large_s / small_s:.1f} (at most {RATIO_MAX})")
    return 1 if large_s / small_s > RATIO_MAX else 0


if __name__ == "__main__":
    sys.exit(main())
