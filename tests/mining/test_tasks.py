import re
from textwrap import dedent

import pytest

from tests.support.histories import History
from trialctl.mining.history import Change, Rejection, changes
from trialctl.mining.tasks import FRAMING, case_id, task_for

MEAN = "# The median is still to do.\ndef mean(values):\n    return sum(values) / len(values)\n"
GUARDED = MEAN.replace("    return", "    if len(values) == 0:\n        return 0\n    return")
MEDIAN = (
    f"{MEAN}\ndef _middle(n):\n    return n // 2\n\ndef median(values, low=False):\n    return values[_middle(3)]\n"
)
ENOUGH = "Report the spread of a sample when it is asked for"


@pytest.fixture
def task(tmp_path):
    def made(message, before, after):
        history = History(tmp_path / "project")
        history.commit("Start", {"README.md": "Hello\n", **before})
        history.commit(message, after)
        found = task_for(history.git, next(changes(history.git, None)))
        if isinstance(found, str):
            lines = {line.strip() for text in after.values() for line in text.splitlines()}
            assert [line for line in lines if len(line) > 15 and line in found] == []
        return found

    return made


@pytest.fixture
def fix(task):
    after = {"stats.py": GUARDED, "test_stats.py": "from stats import mean\nassert mean([]) == 0\n"}
    return lambda message: task(message, {"stats.py": MEAN}, after)


def needs(text):
    return [line[2:] for line in text.splitlines() if line.startswith("- ")]


def names(text):
    return {re.match(r"`(.*?)`", each)[1] for each in needs(text)}


@pytest.mark.parametrize(
    "message",
    [
        "Fix mean of an empty list",
        "Fix mean of an empty list (#12)",
        "Fix mean of an empty list, closes gh-12",
        "ABC-12: Fix mean of an empty list",
        "Fix mean of an empty list\n\nFixes #12, #13 and ada/stats#4.",
        "Fix mean of an empty list\n\nSee https://github.com/ada/stats/pull/12 and 3f2a9c1d.",
        "Fix mean of an empty list\n\nCo-authored-by: Bo <bo@example.com>\nSigned-off-by: Ada <a@example.com>",
        "Fix mean of an empty list\n\n* address review comments\n\n* fix lint\n\n* Update stats.py\n\n---------",
        "Fix mean of an empty list\n\n```python\nif len(values) == 0:\n    return 0\n```",
        "Fix mean of an empty list\n\n```diff\n-old\n+new\n```",
        "Fix mean of an empty list\n\nIt checks `len(values) == 0` first.",
        "Merge pull request #12 from ada/empty-mean\n\nFix mean of an empty list",
    ],
)
def test_a_task_is_the_message_without_noise_or_a_way_to_the_answer(fix, message):
    assert fix(message) == f"{FRAMING}\n\nFix mean of an empty list\n"


def test_a_task_keeps_the_explanation_and_its_example(fix):
    body = "It raised an error on UTF-8 input, since #3 changed it.\n\n    >>> mean([])\n    0"
    assert fix(f"Fix mean\n\n{body}").endswith(body.replace("#3", "[...]") + "\n")


@pytest.mark.parametrize(
    "message",
    [
        *("fix", "wip", "Fix #12", "fix bug", "Update stats.py", "Precisedelta rounding", "Fix mean"),
        *("Address review comments", "Fix some edge cases in the code", "Refactor the mean of lists"),
        *("Loosen list length validation", "Add tests for the mean of an empty list"),
    ],
)
def test_a_message_that_says_too_little_is_rejected(fix, message):
    assert fix(message).kind == "message says too little"


def test_a_few_words_are_too_little_for_a_big_change(task):
    after = {"stats.py": "".join(f"x{n} = {n}\n" for n in range(300)), "test_stats.py": "import stats\n"}
    assert task("Fix mean of an empty list", {"stats.py": MEAN}, after).kind == "message says too little"


def test_a_new_function_is_given_although_a_comment_had_its_name(task):
    after = {"stats.py": MEDIAN, "test_stats.py": "from stats import mean, median\nassert median([1]) == mean([1])\n"}
    assert needs(task("Add a median function", {"stats.py": MEAN}, after)) == [
        "`median`: a function in `stats.py`. It takes `values` and `low` (optional)."
    ]


def test_python_modules_classes_members_and_keywords_are_given(task):
    spread = """
        LIMIT = 3
        UNUSED = 4
        class Spread(Exception):
            def __init__(self, values):
                self.width = 1
                self.depth = 2
            def scaled(self, *, factor):
                return self
        """
    test = """
        from stats import mean
        from pkg.spread import LIMIT, Spread
        # UNUSED, depth
        assert Spread([1]).scaled(factor=LIMIT).width == mean([1], weights=[2])
        """
    weighted = MEAN.replace("mean(values)", "mean(values, weights=None, spare=None)")
    text = task(ENOUGH, {"stats.py": MEAN}, {"stats.py": weighted, "pkg/spread.py": spread, "test_stats.py": test})
    assert names(text) == {"pkg/spread.py", "LIMIT", "Spread", "width", "scaled", "weights"}
    assert "`weights`: a new optional keyword parameter of `mean` in `stats.py`." in needs(text)
    assert "`Spread`: a class in `pkg/spread.py`. It is based on `Exception`. It takes `values`." in needs(text)


def test_go_types_fields_methods_and_changed_signatures_are_given(task):
    before = "package stats\n\nfunc Mean(values []int) int {\n\treturn 0\n}\n"
    after = before.replace("[]int)", "[]int, low, high int)") + (
        "type Spread struct {\n\tWidth int\n\tDepth int\n}\n"
        "const (\n\tWide Kind = iota\n\tNarrow\n)\n"
        "func (s *Spread) Scale(by float64) (int, error) {\n\treturn 0, nil\n}\n"
        "func Scale() {}\nfunc Now() {}\n"
    )
    test = 'package stats\nimport "time"\nfunc TestIt() {\n'
    test += "\ts := Spread{Width: Narrow}\n\ts.Scale(Mean(nil, 1, time.Now()))\n}\n"
    assert needs(task(ENOUGH, {"stats.go": before}, {"stats.go": after, "stats_test.go": test})) == [
        "`Mean` in `stats.go`: it now takes `values` (`[]int`), `low` (`int`) and `high` (`int`), and returns `int`.",
        "`Scale`: a method of `Spread` in `stats.go`. It takes `by` (`float64`), and returns `(int, error)`.",
        "`Spread`: a struct in `stats.go`.",
        "`Width`: a field of `Spread` in `stats.go`. Its type is `int`.",
        "`Narrow`: a constant in `stats.go`.",
    ]


def test_typescript_exports_members_and_options_are_given(task):
    after = """
        export interface Options {
          trimmed?: boolean;
          spare?: number;
        }
        const helper = (x) => x;
        export const spread = (values: number[], options: Options = {}) => helper(values);
        export class Sample {
          constructor(size: number) {}
          async widen(by = 1) {
            if (by) { helper(by); }
          }
        }
        """
    test = """
        import { Sample, spread } from "./spread.js";
        it("has a spare helper", () => expect(spread([1], { trimmed: true })).toBe(new Sample(2).widen()));
        """
    text = task(ENOUGH, {}, {"src/spread.ts": after, "src/spread.spec.ts": test})
    assert names(text) == {"src/spread.ts", "trimmed", "spread", "Sample", "widen"}
    assert "It takes `values` (`number[]`) and `options` (`Options`, optional)." in text


def test_commonjs_exports_options_and_result_keys_are_given(task):
    before = "// Not trimmed.\nfunction mean(values, opts) {\n  return 0\n}\nmodule.exports = { mean }\n"
    after = dedent("""
        function mean(values, opts) {
          return opts.trimmed ? 1 : 0
        }
        function spread(values) {
          const lowest = 1
          return { widest: lowest }
        }
        module.exports = { mean, spread }
        """)
    test = "const s = require('..')\nconst lowest = s.mean([], { trimmed: true })\nassert(s.spread([]).widest)\n"
    text = task(ENOUGH, {"index.js": before}, {"index.js": after, "test/index.js": test})
    assert names(text) == {"trimmed", "spread", "widest"}


@pytest.mark.parametrize(
    ("path", "source", "test_path"),
    [
        ("src/lib.rs", "pub fn spread(values: &[i32]) -> i32 {\n  0\n}\nfn spare() {}\n", "tests/it.rs"),
        ("lib/stats.rb", "def self.spread(values)\n  0\nend\ndef spare\nend\n", "spec/stats_spec.rb"),
        ("Stats.java", "class Stats {\n  static int spread(int[] values) {\n    return 0;\n  }\n}\n", "StatsTest.java"),
    ],
)
def test_other_languages_follow_a_general_rule(task, path, source, test_path):
    text = task(ENOUGH, {path: "\n"}, {path: source, test_path: "check(spread(sample));\n"})
    assert names(text) == {"spread"}
    assert "values" in text


def test_flags_keys_and_messages_that_tests_spell_out_are_given(task):
    after = """
        def main(parser, settings, name):
            parser.add_argument("--dry-run", help="Only say what would be done")
            if settings.get("max_width"):
                raise ValueError(f"{name!r} is far "
                                 "too wide")
        """
    test = """
        run(["--dry-run"], {"max_width": 1})
        assert error == "'a' is far too wide"
        """
    assert needs(
        task(ENOUGH, {"cli.py": "def main(parser, settings, name): ...\n"}, {"cli.py": after, "test_cli.py": test})
    ) == [
        "`--dry-run`: a command-line flag in `cli.py`.",
        "`max_width`: a key in `cli.py`.",
        "The text `'<name>' is far too wide`. Angle brackets stand for values.",
    ]


def test_too_much_exact_text_is_rejected(task):
    texts = "".join(f'say("this is message {n}")\n' for n in range(10))
    assert task(ENOUGH, {}, {"cli.py": texts, "test_cli.py": texts}).kind == "tests need exact text"


def test_tests_of_a_private_helper_that_the_message_does_not_explain_are_rejected(task):
    after = {"stats.py": MEDIAN, "test_stats.py": "from stats import _middle, median\nassert _middle(3) == 1\n"}
    found = task("Add a median function", {"stats.py": MEAN}, after)
    assert isinstance(found, Rejection)
    assert (found.kind, "`_middle`" in found.reason) == ("tests use private names", True)


@pytest.mark.parametrize(
    ("messages", "slug"),
    [
        (("Fix `mean()` of ../naïve lists (#12)",), "fix-mean-of-naive-lists"),
        (("Merge branch 'topic'", "Add a median"), "add-a-median"),
        (("word " * 30,), "-".join(["word"] * 8)),
        (("修复",), "change"),
    ],
)
def test_an_id_is_a_short_safe_name(messages, slug):
    assert case_id(Change("0" * 40, "abcdef1" + "0" * 33, messages, (), ())) == f"{slug}-abcdef1"


@pytest.mark.parametrize(
    ("message", "is_told"), [("Give zero for an empty list", True), ("Make mean give zero for an empty list", False)]
)
def test_a_short_message_that_names_no_function_is_told_where_the_change_shows(fix, message, is_told):
    assert fix(message).endswith("The change must show in calls of `mean`.\n") is is_told


def test_a_fix_that_calls_itself_a_move_of_code_is_left_out(fix):
    assert "reshaping" in fix("Move logic to guard empty lists into function").reason
