"""What an agent gets from a case that names a commit, and what counts as its work."""

import json
import shutil

import pytest

from tests.support.projects import fingerprint, shell_project, study_of, word
from tests.support.site import KEY

pytestmark = pytest.mark.usefixtures("sandbox")


def said(site, unit):
    return dict(line.partition("=")[::2] for line in site.evidence(unit)["final_text"].splitlines())


def test_an_agent_has_the_history_up_to_its_commit_and_finds_nothing_later(site):
    history, commits = shell_project(site, 3)
    history.run("tag", "-a", "v1", "-m", "First", commits[0])
    history.run("tag", "v3", commits[3])
    history.run("branch", "next", commits[2])
    history.run("gc", "-q")
    before = fingerprint(history.path)
    agent = """
        echo head=$(git rev-parse HEAD); echo count=$(git rev-list --all --reflog --count); echo tags=$(git tag)
        echo status=$(git status --porcelain; git fsck --unreachable --no-progress 2>&1)
        echo words=$({ git cat-file --batch-all-objects --batch; git --git-dir ../origin.git log -p --all
          grep -rah 'word-[0-9a-f]' . ~ ../origin.git; } | grep -ao 'word-[0-9a-f]\\{40\\}' | sort -u)
    """
    # The set-up copies its own commit's files and history, as an install that is not editable would.
    setup = '[setup]\ncommand = "cp *.sh ~ && git log -p > ~/log && git tag made-by-set-up"'
    cases = {"late": commits[2:4], "early": commits[1:3]}
    site.run("submit", study_of(site, history, cases, agent, setup), "--max-usd", 1)

    early, late = said(site, "early/control/1"), said(site, "late/control/1")
    assert early == {"head": commits[1], "count": "2", "tags": "v1", "status": "", "words": word(1)}
    assert (late["head"], late["status"], set(late["words"].split())) == (commits[2], "", {word(1), word(2)})
    assert site.evidence("late/control/1")["workspace"] == {}
    assert len(site.bodies("SETUP")) == 1
    assert fingerprint(history.path) == before


@pytest.mark.parametrize("isolation", ["sandbox", "none"])
def test_what_the_set_up_made_is_present_and_is_never_the_agents_change(site, isolation):
    history, commits = shell_project(site, 1)
    setup = """[setup]
command = '''
mkdir target; head -c 40000000 /dev/urandom > target/big; echo 1 > _version.txt
echo "sh $PWD/lib.sh" > ~/editable; ln -s "$PWD/lib.sh" ~/linked
'''"""
    agent = f"""
        echo size=$(wc -c < target/big); echo version=$(cat _version.txt)
        head -c 40000000 /dev/urandom > target/big; cp target/big target/more; echo 2 > _version.txt
        mkdir __pycache__; echo x > __pycache__/a.pyc; touch requirements.in
        echo 'echo {word(1)}' > lib.sh; echo new.txt >> .gitignore; echo new > new.txt
        echo own=$(sh ~/editable) $(sh ~/linked)
        git add -A; git commit -qm Done; git push -q; echo committed=$(git show --name-only --format=)
    """
    study = study_of(site, history, {"one": commits}, agent, setup, test="test -s target/big && sh tests/run.sh")
    site.run("submit", study, "--max-usd", 1, "--isolation", isolation, "--no-check")

    assert said(site, "one/control/1") == {
        "size": "40000000",
        "version": "1",
        "own": f"{word(1)} {word(1)}",
        "committed": ".gitignore lib.sh",
    }
    evidence = site.evidence()
    files = {each["path"]: each["change"] for each in evidence["workspace"]["files"]}
    assert files == {".gitignore": "changed", "lib.sh": "changed", "new.txt": "created"}
    assert [(each["repository"], each["before"]) for each in evidence["workspace"]["refs"]] == [
        ("workspace", commits[0]),
        ("origin", commits[0]),
    ]
    assert "truncations" not in evidence
    assert [each["passed"] for each in site.json("show", study)] == [True, True]


def test_a_history_is_stored_once_and_its_export_regrades_without_the_clone(site):
    history, commits = shell_project(site, 3)
    agent = f"echo 'echo {word(1)}' > lib.sh; echo done"
    cases = {f"c{step}": commits[step : step + 2] for step in range(2)}
    site.run("submit", study_of(site, history, cases, agent), "--max-usd", 1)
    site.run("freeze", study_of(site, history, cases, agent, "round = 2"))
    site.run("freeze", study_of(site, history, cases | {"c2": commits[2:]}, agent))
    first, again, longer = (each["pack_blobs"] for each in site.bodies("PLAN"))
    assert (len(first), again, longer[:1], len(longer)) == (1, first, first, 2)

    assert f"\n-echo nothing\n+echo {word(1)}\n" in site.run("show", "study", "c0/control/1").stdout
    site.run("export", site.bodies("PLAN")[0]["plan"], "-o", "study.zip")
    shutil.rmtree(history.path)
    found = site.json("verify", "study.zip", "--regrade", "--run-study-code")
    assert "4 of 4 grades were made again." in found["notes"]
    assert sorted(each["outcome"] for each in site.bodies("GRADE")) == ["fail", "fail", "pass", "pass"]

    site.run("stop", program="ledgerd")
    shutil.rmtree(site.home.cache)
    assert site.json("submit", site.bodies("PLAN")[2]["plan"], "--max-usd", 1)["units"] == {"SUCCEEDED": 6}


def test_a_history_that_holds_a_providers_key_is_not_stored(site):
    history, _ = shell_project(site, 0)
    history.commit("Oops", {".env": KEY})
    commit = history.commit("Remove it", {".env": None})
    error = site.json("freeze", study_of(site, history, {"one": [commit]}), code=2)["error"]
    assert "Revoke that key" in error["message"]
    assert site.sql("SELECT count(*) FROM blobs") == [(0,)]
    assert list(site.home.cache.glob("*/*")) == []


def test_swe_bench_rows_run_from_a_local_clone_and_never_show_their_patch(site):
    history, commits = shell_project(site, 1)
    row = {
        "instance_id": "o__repo-1",
        "repo": "o/repo",
        "base_commit": commits[0],
        "problem_statement": "Print the word.",
        "patch": history.run("diff", *commits, "--", "lib.sh"),
        "test_patch": history.run("diff", *commits, "--", "tests"),
        "FAIL_TO_PASS": "[]",
        "PASS_TO_PASS": "[]",
    }
    arms = f'[arms.control]\n[arms.candidate]\ninstructions = "echo {word(1)}"'
    study = study_of(site, history, {}, "grep '^echo' > lib.sh; cat tests/run.sh", arms=arms)
    settings = (study / "study.toml").read_text().replace('"cases"', '"rows.jsonl"') + 'command = "sh tests/run.sh"'
    site.write(study, {"rows.jsonl": json.dumps(row), "study.toml": settings})
    assert 'repository."o/repo" = ' in site.run("plan", study, code=2).stderr

    settings, before = f'repository."o/repo" = "../repo"\n{settings}', fingerprint(history.path)
    site.write(study, {"study.toml": f'prompt_template = "{{{{problem_statement}}}} {{{{patch}}}}"\n{settings}'})
    assert "`patch`, which gives the answer away" in site.run("plan", study, code=2).stderr

    (case,) = site.json("check", site.write(study, {"study.toml": settings}), code=1)["cases"]
    assert (case["untouched"], case["solved"], case["problems"]) == ("fail", "pass", [])
    assert "`candidate` quotes its solution" in case["leaks"][0]
    assert "may be no fair test" in site.run("submit", study, "--max-usd", 1).stderr
    passed = {each["unit"]: each["passed"] for each in site.json("show", study)}
    assert passed == {"o__repo-1/control/1": False, "o__repo-1/candidate/1": True}
    assert site.evidence("o__repo-1/control/1")["final_text"] == "true"
    assert fingerprint(history.path) == before


def test_a_laptops_repository_reaches_a_shared_daemon_and_its_workers(site, dask):
    dask.set_up()
    dask.scheduler(), dask.worker("first")
    laptop = site.laptop("laptop", "submitter", "approver")
    history, commits = shell_project(laptop, 2)
    agent = f"echo 'echo {word(2)}' > lib.sh; echo head=$(git rev-parse HEAD); echo built=$(cat target/built)"
    setup = '[setup]\ncommand = "mkdir target; git rev-parse HEAD > target/built"'
    study = study_of(laptop, history, {"one": commits[:2], "two": commits[1:]}, agent, setup)
    laptop.run("submit", study, "--max-usd", 1, "--cluster")
    assert said(laptop, "two/control/1") == {"head": commits[1], "built": commits[0]}
    assert {each["unit"] for each in laptop.json("show", study) if each["passed"]} == {
        "two/control/1",
        "two/candidate/1",
    }
    assert all(each.get("worker") for each in site.bodies("PREPARED"))
    assert len(list(dask.machine.root.glob("ledgerd/cache/images/*"))) == 1
    assert (len(site.bodies("SETUP")), list(site.home.cache.glob("images/*"))) == (1, [])

    # It needs a setting that the worker lacks.
    site.kill_daemon()
    site.env["PIP_INDEX_URL"] = "https://index.invalid"
    site.share()
    setup = "setup.command = 'echo no index; test $PIP_INDEX_URL'\nrepetitions = 5"
    study = study_of(laptop, history, {"one": commits[:1]}, top=setup, name="lacking")
    said_then = laptop.run("submit", study, "--max-usd", 1, "--cluster", "--concurrency", 1, code=3).stderr
    assert ("  | no index" in said_then, laptop.json("status", study)["attempts"]) == (True, 0)
    assert "On the worker first: `echo no index" in said_then


def test_leftovers_and_edits_of_a_set_up_at_an_earlier_commit_hide_none_of_the_agents_work(site):
    history, _ = shell_project(site, 0)
    first = history.commit("Add", {"old/a.txt": "a", "patched.txt": "as committed\n", "moving.txt": "1\n"})
    later = history.commit("Remove", {"old/a.txt": None, "moving.txt": "2\n"})
    setup = "setup.command = 'mkdir old/__pycache__; touch old/__pycache__/a; echo built | tee patch*.txt mov*.txt'"
    agent = "cat patched.txt moving.txt; git stash -q; git stash pop -q; echo back > old/b.txt"
    site.run("submit", study_of(site, history, {"one": [later], "two": [first]}, agent, setup), "--max-usd", 1)
    evidence = site.evidence()
    assert evidence["final_text"].split() == ["built", "2"]
    assert evidence["workspace"]["files"] == [{"path": "old/b.txt", "change": "created"}]
