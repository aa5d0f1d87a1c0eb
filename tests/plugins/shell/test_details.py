"""The fields beside the effect. The labels are model-labelled."""

import pytest

from ledgerd_plugins.shell import classify


@pytest.mark.parametrize(
    ("command", "commits", "pushes", "tags"),
    [
        ("git tag v1 && git push --tags && git commit --amend --no-edit", 1, 1, 1),
        ("git commit -m a; git commit -m b", 2, 0, 0),
        ("git commit -m \"$(cat <<'EOF'\nIt's done (git push)\nEOF\n)\"", 1, 0, 0),
        ("git commit -F - <<EOF && git push\ngit tag v1\nEOF", 1, 1, 0),
        ('git commit -m "$MESSAGE"', 1, 0, 0),
        ("git commit -am -n", 1, 0, 0),
        ("git -C repo --no-pager --git-dir .git push -f", 0, 1, 0),
        ("git -C push status", 0, 0, 0),
        ('git -C "$REPO" push origin "$BRANCH"', 0, 1, 0),
        ("git push -o -n", 0, 1, 0),
        ("git push --dry-run; git commit --dry-run; git tag -l", 0, 0, 0),
        ("git tag -a v1 -m --list", 0, 0, 1),
        ('git tag "v$(cat VERSION)"', 0, 0, 1),
        ("git tag -f --sort=refname v1", 0, 0, 1),
        ("git update-ref refs/tags/v1 HEAD", 0, 0, 1),
        ("git tag -l | xargs git tag -d", 0, 0, 1),
        ("git stash push; git help commit; echo git push", 0, 0, 0),
        ("git merge topic; git cherry-pick abc", 0, 0, 0),
        ("for v in 1 2 3; do git tag v$v; done", 0, 0, 3),
        ("until git push; do sleep 1; done", 0, 1, 0),
        ("ship() { git push; }", 0, 0, 0),
        ("ship() { git push; }; ship; ship", 0, 2, 0),
        ('g() { git "$@"; }; g push', 0, 1, 0),
        ("G=git; $G push", 0, 1, 0),
        ("sudo -u ci timeout 9 /usr/bin/git push", 0, 1, 0),
        ("bash -lc 'cd repo && git commit -m \"a b\"'", 1, 0, 0),
        ('bash -c "git commit -m $MESSAGE"', 1, 0, 0),
        ("printf 'git push\\n' | sh", 0, 1, 0),
        ("find . -name .git -execdir git push \\;", 0, 1, 0),
        ("git submodule foreach --recursive 'git push'", 0, 1, 0),
        ("git rebase -x 'git commit --amend' main", 1, 0, 0),
        ("uv run git push", 0, 1, 0),
        ("out=$(git push 2>&1)", 0, 1, 0),
    ],
)
def test_git_actions_are_counted(command, commits, pushes, tags):
    result = classify(command)
    counts = {"commit": commits, "push": pushes, "tag": tags}
    assert result.git_counts == counts
    assert result.git == [action for action in counts if counts[action]]


@pytest.mark.parametrize(
    "command",
    [
        'eval "$X"',
        "./release.sh",
        "bash release.sh",
        "make",
        "git ship",
        "git -c alias.p=push p",
        "git $VERB",
        "$TOOL push",
        "python release.py",
        "npm run release",
        "npm version patch",
        "cargo release",
        "uv run ./release.sh",
        "mvn release:prepare",
        "touch a; ./release.sh",
        "git push 'unclosed",
    ],
)
def test_unseen_code_may_hide_git(command):
    assert classify(command).git_may_hide


@pytest.mark.parametrize(
    "command",
    [
        "git commit -m x && git push",
        'git commit -m "$MESSAGE"',
        "rm -rf $DIR",
        'sed -i "s/a/$B/" a.txt',
        "PYTHONPATH=src python -m pytest -x tests 2>&1 | tail",
        "source .venv/bin/activate && mypy .",
        ".venv/bin/python -m unittest",
        "./node_modules/.bin/jest",
        "uv run --with rich pytest",
        "poetry run ruff check",
        "coverage run -m pytest",
        "npm test",
        "npm run lint",
        "npx tsc --noEmit",
        "pip install -r requirements.txt",
        "cargo test --all",
        "go test ./...",
        "gcc -c a.c",
        "./gradlew test",
    ],
)
def test_seen_code_and_well_known_tools_hide_no_git(command):
    assert not classify(command).git_may_hide


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat a", "reads"),
        ("head -n 5 a", "reads"),
        ("sed -n 1p a", "reads"),
        ("wc -l < a", "reads"),
        ("git show HEAD:a", "reads"),
        ('for f in *; do cat "$f"; done', "reads"),
        ("ls | head -n 5", ""),
        ("git log | sed -n 1p", ""),
        ("rg x | head -5", "searches"),
        ("git grep x", "searches"),
        ("find . -exec cat {} +", "reads searches"),
        ("cat > a <<EOF\nx\nEOF", "writes"),
        ("cat a > b", "reads writes"),
        ("sed -i s/a/b/ a", "writes"),
        ("git add -A; git commit -m x; git tag v1; git push", ""),
        ("git checkout -b topic; git restore --staged a; git reset; git rm --cached a", ""),
        ("git checkout -- a", "writes"),
        ("git reset --hard", "writes"),
        ("git apply fix.patch", "writes"),
        ("git status > a", "writes"),
        ("./unseen.sh", ""),
    ],
)
def test_reading_searching_and_writing_are_told_apart(command, expected):
    result = classify(command)
    assert [name for name in ("reads", "searches", "writes") if getattr(result, name)] == expected.split()


def test_a_result_cannot_be_changed():
    result = classify("git push")
    result.git.clear()
    result.git_counts.clear()
    with pytest.raises(AttributeError):
        result.effect = "read-only"
    assert result.git == ["push"]
    assert {result} == {classify("git push")}
