import shutil

import msgspec
import pytest

from ledgerd.errors import BadInput
from ledgerd_contracts.images import Limits
from ledgerd_contracts.tasks import Phase
from ledgerd_plugins.graders.command import SCRIPT
from trialctl.study.reader import Study

GRADERS = '[graders.tests]\nplugin = "command"'
REWARD = "/logs/verifier/reward"
TASK = {
    "task.toml": 'schema_version = "1.4"\n[metadata]\ndifficulty = "easy"\n[verifier]\ntimeout_sec = 900.0\n',
    "instruction.md": "<!-- a canary -->\n\nCopy /app/data/in.txt to /app/out.txt.\n",
    "environment/Dockerfile": "FROM ubuntu:24.04\n# The inputs.\nWORKDIR /app\nCOPY data \\\n  ./data\n",
    "environment/data/in.txt": "hello\n",
    "solution/solve.sh": "cp /app/data/in.txt /app/out.txt\n",
    "tests/wanted.txt": "hello\n",
    "tests/test.sh": f"#!/bin/bash\n(cmp -s /app/out.txt /tests/wanted.txt && echo 1 || echo 0) > {REWARD}.txt\n",
}


def study_of(site, tasks, script="true", **settings):
    study = site.agent_study(script, graders=GRADERS, **settings)
    shutil.rmtree(study / "cases")
    for name, changes in tasks.items():
        site.write(study / "cases" / name, {path: text for path, text in (TASK | changes).items() if text is not None})
    return study


def test_a_task_becomes_a_case_without_its_tests_or_solution(site):
    (case,) = Study(study_of(site, {"copy": {}})).draft.cases
    assert case.id == "copy"
    assert case.columns == {"prompt": "Copy /workspace/data/in.txt to /workspace/out.txt.\n", "difficulty": "easy"}
    assert list(case.workspace) == ["data/in.txt"]


def test_cases_can_name_one_task_and_no_arm_can_show_its_solution(site):
    study = study_of(site, {"copy": {}})
    settings = (study / "study.toml").read_text().replace('"cases"', '"cases/copy"')
    assert [case.id for case in Study(site.write(study, {"study.toml": settings})).draft.cases] == ["copy"]
    leaking = settings.replace("[arms.candidate]", '[arms.candidate]\nfiles = { hint = "cases/copy/solution" }')
    with pytest.raises(BadInput, match="only graders may see"):
        Study(site.write(study, {"study.toml": leaking}))


def test_the_reward_file_decides_and_not_the_exit_code(site, sandbox):
    scripts = {
        "partial": f"echo 0.5 > {REWARD}.txt",
        "despite-exit": f"echo 1 > {REWARD}.txt; exit 1",
        "json-first": f'echo 1 > {REWARD}.txt; printf \'{{"speed": 1,\\n"style": 0}}\' > {REWARD}.json',
        "unwritten": f"exit 0; echo 1 > {REWARD}.txt",
        "not-a-number": f"echo nan > {REWARD}.txt",
        "no-runner": f"no-such-runner; echo 0 > {REWARD}.txt",
        "exit-code-only": "test -f /app/out.txt",
    }
    tasks = {"copy": {}} | {name: {"tests/test.sh": f"#!/bin/bash\n{script}\n"} for name, script in scripts.items()}
    arms = '[arms.control]\n[arms.candidate]\nfiles = { "able" = "agent" }'
    agent = "if [ -f able ]; then cp /workspace/data/in.txt /workspace/out.txt; fi; echo done"
    submitted = site.run("submit", study_of(site, tasks, agent, arms=arms), "--max-usd", 1)
    assert "not in their image" in submitted.stderr
    units = site.json("report", "study")["unit_results"]
    grades = {(unit["case"], unit["arm"]): unit["grades"]["tests"] for unit in units}
    assert {name: (grades[name, "control"], grades[name, "candidate"]) for name in tasks} == {
        "copy": ("fail", "pass"),
        "partial": ("fail", "fail"),
        "despite-exit": ("pass", "pass"),
        "json-first": ("fail", "fail"),
        "unwritten": ("error", "error"),
        "not-a-number": ("error", "error"),
        "no-runner": ("error", "error"),
        "exit-code-only": ("fail", "pass"),
    }
    grade = site.json("show", "study", "json-first/control/1")["attempts"][0]["grades"]["tests"]
    assert grade["scores"] == {"speed": 1, "style": 0}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("environment/Dockerfile", "FROM debian\nRUN make \\"),
        ("environment/Dockerfile", "FROM postgres:16"),
        ("environment/Dockerfile", "FROM debian\nCOPY data /srv/"),
        ("task.toml", '[verifier]\nenvironment_mode = "separate"'),
        ("tests/test.sh", "apt-get install -y curl"),
        ("instruction.md", f"Write {REWARD}.txt"),
    ],
)
def test_where_one_task_needs_its_container_all_get_theirs(site, file, text):
    needing, plain = Study(study_of(site, {"copy": {file: text}, "plain": {}})).draft.cases
    assert (bool(needing.task), bool(needing.image), needing.workspace) == (True, True, {})
    assert (plain.columns["prompt"], list(plain.image.context)) == (TASK["instruction.md"][19:], ["data/in.txt"])


def test_a_tasks_settings_are_read_in_their_old_and_new_spellings(site):
    old = """[metadata]
commit = "abc"
[agent]
timeout_sec = 30
user = 1000
[environment]
docker_image = "published:1"
memory = "2G"
storage = "512M"
allow_internet = false
env = { MODE = "${LOCAL_KEY:-plain}" }
colour = "red"
"""
    new = """artifacts = ["/app/out.txt", { source = "/data", exclude = ["*.tmp"] }]
[verifier]
network_mode = "allowlist"
allowed_hosts = ["*.Example.org"]
[verifier.environment]
memory_mb = 256
[environment]
cpus = 0.5
workdir = "/srv"
"""
    tasks = {
        "new": {"task.toml": new, "tests/Dockerfile": "FROM debian\nCOPY test.sh /tests/"},
        "old": {"task.toml": old, "tests/.harborignore": "*.txt"},
    }
    study = Study(study_of(site, tasks, top="edition = 2"))
    new, old = study.draft.cases
    assert msgspec.json.decode(msgspec.json.encode(study.draft), type=type(study.draft)).digest == study.draft.digest
    assert (old.image.name, old.limits, list(old.judge)) == ("published:1", Limits(2048, None, 512), [SCRIPT])
    assert old.task.agent == Phase("1000", {"MODE": "plain"}, (), 30)
    assert old.task.verifier.phase == Phase(None, {"MODE": "plain"}, (), 600)
    assert (new.image.workdir, new.limits.cpus, new.task.agent.network, new.judge) == ("/srv", 0.5, ("*",), {})
    verifier = new.task.verifier
    assert (verifier.is_separate, verifier.limits.memory_mb, verifier.phase.network) == (True, 256, ("*.example.org",))
    assert (list(verifier.image.context), verifier.artifacts[1].exclude) == (["test.sh"], ("*.tmp",))
    assert any("environment.colour" in note for note in study.notes)


def test_all_tasks_that_cannot_run_are_named_at_once_with_the_line_that_leaves_them_out(site):
    tasks = {
        "compose": {"environment/docker-compose.yaml": "services: {}", "task.toml": "[environment]\ngpus = 1"},
        "fine": {},
        "judged": {"task.toml": '[verifier.env]\nKEY = "${OPENAI_API_KEY}"'},
        "no-image": {"environment/Dockerfile": None},
        "steps": {"task.toml": '[[steps]]\nname = "one"', "instruction.md": None},
        "tiny": {"task.toml": "[environment]\nmemory_mb = -1"},
        "typo": {"task.toml": '[agent]\ntimeout_sec = "long"'},
        "windows": {"task.toml": '[environment]\nos = "Windows"'},
    }
    with pytest.raises(BadInput, match="7 of 8 tasks cannot run") as caught:
        Study(study_of(site, tasks))
    *reasons, _, line = caught.value.message.split("\n")[1:]
    wanted = [
        "GPU; it has a compose file",
        "OPENAI_API_KEY",
        "Dockerfile",
        "steps",
        "memory_mb",
        "timeout_sec",
        "Linux",
    ]
    assert all(each in reason for each, reason in zip(wanted, reasons, strict=True))
    assert [case.id for case in Study(study_of(site, tasks, top=line)).draft.cases] == ["fine"]


def test_leave_out_takes_patterns_for_any_cases_and_none_may_miss(site):
    assert [case.id for case in Study(site.study(cases=3, top='leave_out = ["c[01]"]')).draft.cases] == ["c2"]
    for written, said in (("d1", "no case has an id like"), ("*", "leaves no case")):
        with pytest.raises(BadInput, match=said):
            Study(site.study(top=f'leave_out = ["{written}"]'))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tests/test.sh": None}, "no tests/test.sh"),
        ({"instruction.md": None}, "no instruction.md"),
        ({"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}, "Windows line ends"),
        ({"task.md": "Do it.", "judge/test.sh": TASK["tests/test.sh"]}, "writes a Harbor reward"),
    ],
)
def test_a_task_that_could_not_be_graded_is_refused(site, changes, cause):
    with pytest.raises(BadInput, match=cause):
        Study(study_of(site, {"copy": changes}))
