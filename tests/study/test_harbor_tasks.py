import shutil

import pytest

from ledgerd.errors import BadInput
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
    ("file", "text", "cause"),
    [
        ("environment/Dockerfile", "FROM debian\n\nRUN make", "Dockerfile, line 3: .*`RUN make`"),
        ("environment/Dockerfile", "FROM debian\nRUN make \\", "Dockerfile, line 2: .*`RUN make`"),
        ("environment/Dockerfile", "FROM postgres:16", "its image `postgres:16`"),
        ("environment/Dockerfile", "FROM debian\nCOPY data /srv/", "copies `/srv/in.txt`"),
        ("environment/docker-compose.yaml", "services: {}", "has a docker-compose.yaml"),
        ("task.toml", "[environment]\ngpus = 1", "environment.gpus"),
        ("task.toml", '[verifier]\nenvironment_mode = "separate"', "separate"),
        ("task.toml", '[[steps]]\nname = "one"', "steps"),
        ("tests/test.sh", "# pip install nothing\napt-get install -y curl", "test.sh, line 2: .*`apt-get`"),
        ("instruction.md", f"Write {REWARD}.txt", "outside its working folder"),
    ],
)
def test_a_task_that_needs_its_container_is_refused_with_the_reason(site, file, text, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        Study(study_of(site, {"copy": {file: text}}))
    assert caught.value.code == "needs_container"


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
