import json

import msgspec
import pytest

from ledgerd_plugins.trace_contracts import ContractError, evaluate, explain, lint, load, parse
from tests.support.shared import shared_path

CASES = [json.loads(line) for line in shared_path("trace-contracts.jsonl").read_text().split("\n") if line]


def cases_expecting(key):
    return pytest.mark.parametrize(
        "case", [case for case in CASES if key in case["expect"]], ids=lambda case: case["id"]
    )


def test_every_case_is_of_a_kind_that_is_run():
    assert CASES
    assert all(case["expect"].keys() & {"status", "invalid", "lint"} for case in CASES)


@cases_expecting("status")
def test_verdict_is_the_known_one(case):
    verdict, expected = evaluate(load(json.dumps(case["contract"])), case["spans"]), case["expect"]
    assert list(verdict.rules.items()) == list(expected["rules"].items())
    assert (verdict.status, verdict.score) == (expected["status"], expected["score"])
    not_passed = {label for label, status in verdict.rules.items() if status != "pass"}
    assert {violation.rule for violation in verdict.violations} == not_passed
    assert json.loads(json.dumps(msgspec.to_builtins(verdict)))["rules"] == expected["rules"]
    explanation = explain(case["contract"])
    assert all(label in explanation for label in verdict.rules)


@cases_expecting("invalid")
def test_invalid_document_is_refused(case):
    for reader in (parse, lint, explain):
        with pytest.raises(ContractError):
            reader(case["contract"])


@cases_expecting("lint")
def test_findings_are_the_known_ones(case):
    assert [[finding.level, finding.code] for finding in lint(case["contract"])] == case["expect"]["lint"]
