import pytest

from ledgerd_contracts import Case, Evidence, Outcome
from ledgerd_plugins.graders.text import Contains, Equals, Regex, TextOptions


@pytest.mark.parametrize(
    ("grader", "options", "expected", "answer", "passes"),
    [
        (Equals, {}, "Paris", " Paris\n", True),
        (Equals, {}, "Paris", "Paris.", False),
        (Equals, {}, "Paris", "paris", False),
        (Equals, {"ignore_case": True}, "Straße", "STRASSE", True),
        (Equals, {}, 42, "42", True),
        (Contains, {}, ["Kyiv", "Kiev"], "It is Kiev.", True),
        (Contains, {"separator": "|"}, "Kyiv | Kiev", "It is Kiev.", True),
        (Contains, {}, "Bogotá", "Bogota\u0301", True),
        (Contains, {"value": ["sorry", "cannot"], "negate": True}, None, "I cannot.", False),
        (Contains, {"value": ["sorry", "cannot"], "negate": True}, None, "Done.", True),
        (Contains, {"value": "sorry", "negate": True}, None, " ", False),
        (Contains, {"value": "thinking"}, None, "Done.", False),
        (Contains, {"value": "thinking", "over": "all"}, None, "Done.", True),
        (Regex, {}, r"^\d+$", "123\n", True),
        (Regex, {"ignore_case": True}, r"\byes\b", "Eyes? YES.", True),
        (Regex, {}, r"(a+)+$", "a" * 5000 + "!", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_graders(grader, options, expected, answer, passes):
    grade = grader(TextOptions(**options)).grade(
        Case("c", {"expected": expected}), Evidence(answer, ("thinking", answer))
    )
    assert grade.outcome is (Outcome.PASS if passes else Outcome.FAIL)
    assert grade.reason
