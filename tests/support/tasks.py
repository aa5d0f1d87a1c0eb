"""Harbor tasks on the tests' own image."""

import shutil

from tests.support.engines import IMAGE

GRADERS = '[graders.tests]\nplugin = "command"'


def rewarding(condition):
    return f"#!/bin/bash\nif (\nset -x\n{condition}\n) >&2; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def task(checks, solution="", settings="", dockerfile=""):
    """`checks` are shell conditions, all of which must hold."""
    return {
        "instruction.md": "Do the task.",
        "task.toml": settings,
        "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n{dockerfile}",
        "tests/test.sh": rewarding(" &&\n".join(checks)),
        "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
    }


def study_of(site, tasks, agent="true", **settings):
    study = site.agent_study(agent, graders=GRADERS, top="edition = 2", **settings)
    shutil.rmtree(study / "cases")
    for name, files in tasks.items():
        site.write(study / "cases" / name, files)
    return study
