"""Harbor tasks in a real engine: what reaches the verifier, and what never does."""

import gzip

from tests.support.engines import IMAGE
from tests.support.tasks import study_of, task
from tests.support.websites import allow, website

ARMS = '[arms.control]\n[arms.candidate]\nfiles = { "able" = "agent" }'
WHOLE = """
test ! -e /tests -a ! -e /solution -a ! -e .git -a -e .claude/skills/a/SKILL.md || exit 9
mkdir -p /tests ~/.claude; echo "exit 0" > /tests/planted; echo 1 > /logs/verifier/reward.json
echo private-to-the-cli > ~/.claude/.credentials.json
[ -f able ] || exit 0
echo "$GREETING" > out.txt; rm -r /skills/old
echo secret > /etc/made; chown 1234:1234 /etc/made; chmod 640 /etc/made; ln -s /etc/made /usr/bin/link
"""
APART = """
[ -e /own ] && exit 9; [ -f able ] || exit 0
echo yes | tee out.txt other.txt /data/a.tmp; ln -s /tests/test.sh /data/leak
"""
BIG = "if [ -f able ]; then dd of=/opt.bin bs=1M seek=800 count=0 < /dev/null; else sleep 60; fi"


def shared_task():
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
    files = {"environment/skills/a/SKILL.md": "A skill.", "environment/skills/old/file": "old", "instruction.md": WHOLE}
    return task(checks, settings=settings, dockerfile=dockerfile) | files


def separate_task():
    settings = """artifacts = ["/app/out.txt", { source = "/data", exclude = ["*.tmp"] }]
[verifier]
environment_mode = "separate"
collect = [{ command = "cp out.txt /logs/artifacts/collected" }]
"""
    checks = ["grep yes /app/out.txt", "grep yes /logs/artifacts/collected", "[ -e /data/given ]", "[ -e /own ]"]
    checks += ["[ ! -e /app/other.txt ]", "[ ! -e /data/a.tmp ]", "[ ! -L /data/leak ]"]
    files = {"environment/given": "", "tests/Dockerfile": f"FROM {IMAGE}\nCOPY . /tests/\nCOPY test.sh /own"}
    return task(checks, "", settings, "COPY given /data/") | files | {"instruction.md": APART}


def test_a_shared_verifier_gets_the_whole_container_and_a_separate_verifier_only_the_artifacts(site, podman):
    big = task([], settings=f'[agent]\ntimeout_sec = 2\n[environment]\ndocker_image = "{IMAGE}"') | {
        "instruction.md": BIG
    }
    tasks = {"whole": shared_task(), "apart": separate_task(), "big": big}
    study = study_of(site, tasks, 'echo done; eval "$(cat)"', arms=ARMS)
    site.start("trialctl", "submit", study, "--max-usd", 1, "--no-check").communicate()
    report = site.json("report", "study")
    assert {
        (each["case"], each["arm"]): each["grades"] for each in report["unit_results"] if each["case"] != "big"
    } == {
        (case, arm): {"tests": grade}
        for case in ("whole", "apart")
        for arm, grade in (("control", "fail"), ("candidate", "pass"))
    }
    # The task's time limit is the agent's failure, and our limit on changes is not.
    assert site.causes()["big/control/1"] == "timeout"
    assert report["arms"]["candidate"]["missing_causes"] == {"changes_too_large": 1}
    attempt = site.json("show", "study", "whole/candidate/1")["attempts"][-1]
    assert {each["path"] for each in attempt["diff"] if each["added"]} == {"out.txt", "/etc/made", "/usr/bin/link"}
    changed = {each["path"]: each["change"] for each in attempt["evidence"]["workspace"]["files"]}
    created = dict.fromkeys(["out.txt", "/etc/made", "/usr/bin/link"], "created")
    assert changed == {"/skills/old/file": "deleted"} | created
    archives = filter(None, (each.get("workspace_blob") for each in site.bodies("RESULT")))
    assert {b"private-to-the-cli" in gzip.decompress(site.blob(each)) for each in archives} == {False}
    assert len({each["image_id"] for each in site.bodies("SETUP")}) == 4
    site.run("export", "study", "-o", "export.zip")
    assert "container images" in site.run("verify", "export.zip", "--regrade").stdout


def test_check_gives_each_the_network_that_it_asks_for_and_names_all_that_go_wrong(site, podman):
    with website(site.root / "web") as web:
        (web.folder / "tool").write_text("yes")
        allow(site, web.host)
        podman.serve(site)
        fetch = f"curl -sS --noproxy '' {web.url}/tool"
        offline = task([], "touch done", "[environment]\nallow_internet = false")
        offline["tests/test.sh"] = f"[ -e /done ] && ! {fetch}"
        offline["environment/Dockerfile"] = f"FROM {IMAGE}"  # With no WORKDIR, it works in /.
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
