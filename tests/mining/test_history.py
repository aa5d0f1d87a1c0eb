import os

import pytest

from ledgerd.errors import BadInput
from ledgerd.repositories.git import Git
from tests.support.histories import History
from trialctl.mining.history import Change, Rejection, changes

BODY = "def total(values):\n    checked = list(values)\n    checked.sort(key=abs)\n    return sum(checked)\n"


@pytest.fixture
def history(tmp_path):
    made = History(tmp_path / "a project")
    made.commit("Start", {"README.md": "Hello\n", "lib.py": "x = 0\n", "test_lib.py": "import lib\n"})
    return made


def solutions(history, since=None):
    return [each.solution for each in changes(history.git, since) if isinstance(each, Change)]


def kinds(git):
    return {each.solution: each.kind for each in changes(git, None) if isinstance(each, Rejection)}


def test_a_commit_with_source_and_tests_is_a_change(history):
    start = history.run("rev-parse", "HEAD")
    odd = os.fsdecode(b"src/a b\xff[1].py")
    files = {odd: "y = 1\n", "tests/test_a.py": "a\n", "test_lib.py": None, "README.md": "New\n", "tox.ini": "\n"}
    solution = history.commit("Add y\n\nIt is one.", files)
    change, root = changes(history.git, None)
    assert change == Change(start, solution, ("Add y\n\nIt is one.",), (odd,), ("tests/test_a.py",))
    assert (root.solution, root.kind) == (start, "root commit")


@pytest.mark.parametrize(
    ("message", "files", "author", "kind"),
    [
        ("Test more", {"test_lib.py": "a\n", ".github/ci.yml": "a\n", "uv.lock": "a\n"}, "Ada", "only tests"),
        ("Set x", {"lib.py": "x = 1\n"}, "Ada", "no tests"),
        ("Drop a test", {"lib.py": "x = 1\n", "test_lib.py": None}, "Ada", "no tests"),
        ("Explain", {"README.md": "a\n", "docs/conf.py": "a\n"}, "Ada", "no source"),
        ("Format", {"lib.py": "x = 1\n", "test_lib.py": "a\n"}, "pre-commit-ci[bot]", "made by a bot"),
        ('Revert "Set x"', {"lib.py": "x = 1\n", "test_lib.py": "a\n"}, "Ada", "revert"),
        ("Add all", {"lib.py": "x = 1\n" * 500, "test_lib.py": "a\n"}, "Ada", "too large"),
    ],
)
def test_a_commit_that_is_passed_over_has_its_reason(history, message, files, author, kind):
    commit = history.commit(message, files, author)
    assert kinds(history.git)[commit] == kind


@pytest.mark.parametrize("beside", ["", "y = 2\n"])
def test_code_that_the_history_holds_is_no_task(history, beside):
    first = history.commit("Add total", {"lib.py": BODY, "test_lib.py": "a\n"})
    history.commit("Drop it", {"lib.py": f"x = 5\n{beside}"})
    again = history.commit("Add total, which sums", {"lib.py": BODY + beside, "test_lib.py": "b\n"})
    assert kinds(history.git)[again] == "revert"
    assert solutions(history) == [first]


def test_a_merged_branch_is_one_change(history):
    history.switch("topic")
    history.feature("mean", "Add mean, which averages numbers")
    history.commit("Mention it in the manual", {"README.md": "mean\n"})
    history.feature("mode")
    history.switch("main")
    start = history.feature("other")
    history.merge("main", "Merge branch 'main' into topic", into="topic")
    merge = history.merge("topic", "Merge pull request #1 from ada/master\n\nAverages")
    assert solutions(history) == [merge, start]
    change = next(changes(history.git, None))
    assert (change.commit, change.source_paths) == (start, ("mean.py", "mode.py"))
    assert change.messages[1:] == ("Add mean, which averages numbers", "Add mode")


@pytest.mark.parametrize(
    "message",
    [
        "Merge stable into main (#7)",
        "Merge branch 'develop'",
        "Merge branch '2.1.x'",
        "Merge remote-tracking branch 'origin/other'",
        "Merge branch 'work' of example.com:ada/project",
        "Merge pull request #7 from ada/release-2",
    ],
)
def test_a_merge_that_syncs_is_opened_on_both_sides(history, message):
    history.switch("other")
    theirs = [history.feature("mean"), history.feature("mode")]
    history.switch("main")
    ours = history.feature("median")
    merge = history.merge("other", message)
    assert solutions(history) == [ours, *reversed(theirs)]
    assert kinds(history.git)[merge] == "merge that syncs branches"


def test_a_branch_that_others_were_merged_into_is_opened_whatever_its_name(history):
    history.switch("autumn")
    history.switch("topic")
    history.feature("mean")
    inner = history.merge("topic", "Merge branch 'topic' into autumn", into="autumn")
    plain = history.feature("mode")
    history.merge("autumn", "Ship it")
    assert solutions(history) == [plain, inner]


def test_a_branch_that_is_too_large_gives_its_commits(history):
    history.switch("topic")
    small = history.feature("mean")
    history.commit("Add a table", {"table.py": "x = 1\n" * 500})
    history.merge("topic", "Merge branch 'topic'")
    assert solutions(history) == [small]


def test_a_cherry_pick_counts_once(history):
    history.switch("stable")
    history.feature("mean")
    history.switch("main")
    picked = history.feature("mean")
    history.merge("stable", "Merge branch 'stable'")
    assert solutions(history) == [picked]


def test_since_leaves_out_that_commit_and_all_before(history):
    first, second = history.feature("mean"), history.feature("mode")
    assert solutions(history, first) == [second]
    with pytest.raises(BadInput, match="`v9` is no commit"):
        solutions(history, "v9")


def test_a_shallow_clone_ends_at_its_boundary(history, tmp_path):
    boundary, _ = history.feature("mean"), history.feature("mode")
    history.run("clone", "-q", "--depth=2", history.path.as_uri(), tmp_path / "shallow")
    assert kinds(Git(tmp_path / "shallow")) == {boundary: "shallow boundary"}


def test_a_repository_with_no_commit_has_no_changes(tmp_path):
    assert list(changes(History(tmp_path / "empty").git, None)) == []


def test_a_long_history_is_read_in_few_calls_and_only_as_far_as_asked(history):
    commit = "commit refs/heads/main\ncommitter Ada <a@example.com> {0} +0000\ndata 1\nx\n"
    commit += "{1}M 644 inline n.md\ndata 10\n{0}\n"
    script = (commit.format(1_800_000_000 + n, "" if n else "from refs/heads/main^0\n") for n in range(2000))
    history.run("fast-import", stdin="".join(script).encode())
    calls = []

    class Counting(Git):
        def run(self, *arguments, **options):
            calls.append(options.get("stdin", b"").count(b"\n"))
            return super().run(*arguments, **options)

    found = changes(Counting(history.path), None)
    next(found)
    assert sum(calls) < 500
    assert len(list(found)) == 2000
    assert len(calls) < 20
