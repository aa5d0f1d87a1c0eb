"""Harbor tasks in a real engine: what reaches the verifier, and what never does."""

import gzip

from tests.support.engines import IMAGE
from tests.support.tasks import study_of, task
from tests.support.websites import allow, website

ARMS = '[arms.control]\n[arms.candidate]\nfiles = { "able" = "agent" }'
WORK = """
test ! -e /tests -a ! -e /solution -a ! -e .git -a -e .claude/skills/a/SKILL.md || exit 9
mkdir -p /tests ~/.claude; echo "exit 0" > /tests/planted; echo 1 > /logs/verifier/reward.json
echo private-to-the-cli > ~/.claude/.credentials.json
if [ -f able ]; then
    echo "$GREETING" > out.txt; rm -r /skills/old
    echo secret > /etc/made; chown 1234:1234 /etc/made; chmod 640 /etc/made; ln -s /etc/made /usr/bin/link
fi
echo done
"""


def test_the_verifier_gets_the_agents_changes_to_the_whole_container_and_no_reward_of_its_making(site, podman):
    checks = [
        *('[ "$(cat /app/out.txt)" = hello ]', '[ "$(stat -c %a:%u /etc/made)" = 640:1234 ]', "[ -L /usr/bin/link ]"),
        *("[ ! -e /skills/old ]", "[ ! -e /tests/planted ]", "[ -e /tmp/started ]", '[ "$(id -u)" = 1234 ]'),
    ]
    settings = """[verifier]
user = "someone"
[environment]
env = { GREETING = "hello" }
skills_dir = "/skills"
healthcheck = { command = "test -e /tmp/started", interval_sec = 0.05, retries = 100 }
"""
    dockerfile = 'COPY skills /skills\nENTRYPOINT ["sh", "-c", "touch /tmp/started; exec \\"$@\\"", "sh"]'
    files = task(checks, settings=settings, dockerfile=dockerfile)
    files |= {"environment/skills/a/SKILL.md": "A skill.", "environment/skills/old/file": "old"}
    study = study_of(site, {"whole": files}, WORK, arms=ARMS)
    site.run("submit", study, "--max-usd", 1, "--no-check")
    grades = {unit["arm"]: unit["grades"]["tests"] for unit in site.json("report", "study")["unit_results"]}
    assert grades == {"control": "fail", "candidate": "pass"}
    changed = {each["path"]: each["change"] for each in site.evidence("whole/candidate/1")["workspace"]["files"]}
    assert changed == {"/skills/old/file": "deleted"} | dict.fromkeys(
        ["out.txt", "/etc/made", "/usr/bin/link"], "created"
    )
    archives = [gzip.decompress(site.blob(each["workspace_blob"])) for each in site.bodies("RESULT")]
    assert [b"private-to-the-cli" in each for each in archives] == [False, False]
    site.run("export", "study", "-o", "export.zip")
    assert "container images" in site.run("verify", "export.zip", "--regrade").stdout


def test_a_separate_verifier_gets_only_the_artifacts(site, podman):
    settings = """artifacts = ["/app/out.txt", { source = "/data", exclude = ["*.tmp"] }]
[verifier]
environment_mode = "separate"
collect = [{ command = "cp out.txt /logs/artifacts/collected" }]
"""
    solution = "echo yes | tee out.txt other.txt /data/a.tmp; ln -s /tests/test.sh /data/leak"
    checks = ["grep yes /app/out.txt", "grep yes /logs/artifacts/collected", "[ -e /data/given ]", "[ -e /own ]"]
    checks += ["[ ! -e /app/other.txt ]", "[ ! -e /data/a.tmp ]", "[ ! -L /data/leak ]"]
    files = task(checks, solution, settings, "COPY given /data/")
    files |= {"environment/given": "", "tests/Dockerfile": f"FROM {IMAGE}\nCOPY . /tests/\nCOPY test.sh /own"}
    study = study_of(
        site, {"apart": files}, f"[ -e /own ] && exit 9; [ -f able ] && {{ {solution}; }}; echo done", arms=ARMS
    )
    assert "apart: ok" in site.run("submit", study, "--max-usd", 1).stderr
    grades = {unit["arm"]: unit["grades"]["tests"] for unit in site.json("report", "study")["unit_results"]}
    assert grades == {"control": "fail", "candidate": "pass"}
    assert len(site.bodies("SETUP")) == 2


def test_check_gives_each_the_network_that_it_asks_for_and_names_all_that_go_wrong(site, podman):
    with website(site.root / "web") as web:
        (web.folder / "tool").write_text("yes")
        allow(site, web.host)
        podman.serve(site)
        fetch = f"curl -sS --noproxy '' {web.url}/tool"
        offline = task(["[ -e done ]", f"! {fetch}"], "touch done", "[environment]\nallow_internet = false")
        barred = '[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["tools.invalid"]'
        tasks = {
            "online": task([f'[ "$({fetch})" = "$(cat got)" ]'], f"{fetch} > got"),
            "offline": offline,
            "barred": task([f"{fetch} >&2", "false"], "true", barred),
            "unbuilt": task(["true"], dockerfile="COPY absent /"),
        }
        tasks["server"] = task(
            ['kill -0 "$(cat pid)"'], "for i in $(seq 99); do (:); done; nohup sleep 99 & echo $! > pid"
        )
        result = site.json("check", study_of(site, tasks), code=1)
    cases = {each["id"]: each for each in result["cases"]}
    assert {name: each["problems"] for name, each in cases.items()} == {
        "barred": ["It cannot be graded."],
        "offline": [],
        "online": [],
        "server": ["It fails when solved."],
        "unbuilt": ["Its image cannot be prepared."],
    }
    assert "could not download its tools" in cases["barred"]["output"]
    assert "server running" in cases["server"]["doubts"][0]
    assert result["network"] == [web.host]


def test_the_tasks_time_limit_holds_and_changes_past_ours_leave_the_unit_missing(site, podman):
    agent = "if [ -f able ]; then dd of=/opt.bin bs=1M seek=800 count=0 < /dev/null; echo done; else sleep 60; fi"
    study = study_of(site, {"big": task(["true"], settings="[agent]\ntimeout_sec = 2")}, agent, arms=ARMS)
    site.start("trialctl", "submit", study, "--max-usd", 1, "--no-check").communicate()
    assert site.causes() == {"big/control/1": "timeout", "big/candidate/1": "changes_too_large"}
    assert site.json("report", "study")["arms"]["candidate"]["missing"] == 1
