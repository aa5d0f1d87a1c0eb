"""`image` and `dockerfile`, and which files a Dockerfile is given."""

from pathlib import Path

import msgspec
import pytest

from ledgerd.errors import BadInput
from trialctl.study import dockerfiles
from trialctl.study.reader import Study

STUDY = """name = "s"
cases = "cases"
files = { "common.txt" = "common.txt" }
[host]
plugin = "command"
[arms.control]
[arms.candidate]
instructions_file = "candidate.md"
files = { "skill" = "skill" }
[setup]
"""
FILES = {
    **dict.fromkeys(
        ["candidate.md", "skill/SKILL.md", "common.txt", "rehearsal.toml", "tools/a.sh", "tools/b.log"], "x"
    ),
    **{f"cases/{case}/{name}": "x" for case in "ab" for name in ("task.md", "workspace/w", "judge/j", "solution/s")},
}


def study(folder: Path, setup: str, files: dict[str, str] | None = None) -> Study:
    for name, text in (FILES | {"study.toml": STUDY + setup} | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Study(folder)


def test_an_image_needs_no_command(tmp_path):
    draft = study(tmp_path, 'image = "python:3.12"').draft
    assert msgspec.json.decode(msgspec.json.encode(draft), type=type(draft)).digest == draft.digest
    settings = draft.settings
    assert (settings.setup, settings.image.name, settings.image.workdir) == (None, "python:3.12", "/workspace")


def test_copying_everything_gives_no_case_arm_or_grader_away(tmp_path):
    files = {"Dockerfile": "FROM debian\nWORKDIR /app\nCOPY . .\n", ".dockerignore": "**/*.log\n.docker*\nDockerfile"}
    image = study(tmp_path, 'dockerfile = "Dockerfile"', files).draft.settings.image
    assert (sorted(image.context), image.workdir, image.from_commit) == (["common.txt", "tools/a.sh"], None, False)


def test_a_cases_dockerfile_gets_its_workspace_and_a_column_called_image_stays_one(tmp_path):
    files = {
        "cases/a/case.toml": '[setup]\ndockerfile = "Dockerfile"',
        "cases/a/Dockerfile": "FROM debian\nCOPY . /opt\n",
        "cases/b/case.toml": 'image = "cat.png"',
    }
    draft = study(tmp_path, 'command = "true"', files).draft
    assert msgspec.json.decode(msgspec.json.encode(draft), type=type(draft)).digest == draft.digest
    a, b = draft.cases
    assert (sorted(a.image.context), "setup" in a.columns) == (["Dockerfile", "task.md", "workspace/w"], False)
    assert (b.image, b.columns["image"]) == (None, "cat.png")


@pytest.mark.parametrize(
    ("setup", "dockerfile", "said"),
    [
        ('dockerfile = "Dockerfile"', "FROM a\nCOPY cases/a/judge /j", "copies `cases/a/judge`"),
        ('dockerfile = "Dockerfile"', "FROM a\nADD candidate.md /", "copies `candidate.md`"),
        ('dockerfile = "Dockerfile"', "RUN true", "no FROM"),
        ('dockerfile = "absent"', "", "cannot read"),
        ('dockerfile = "Dockerfile"\nimage = "a"', "FROM a", "not both"),
        ('image = "--privileged"', "", "not valid"),
        ('image = "a"\npython = "python3"', "", "needs a `command`"),
        ('command = "true"\nworkdir = "/a"', "", "needs an `image`"),
        ("", "", "is missing"),
    ],
)
def test_a_setup_that_cannot_be_meant_is_refused(tmp_path, setup, dockerfile, said):
    with pytest.raises(BadInput, match=said):
        study(tmp_path, setup, {"Dockerfile": dockerfile})


def test_all_that_a_dockerfile_can_take_from_its_context_is_found():
    text = """FROM a AS build
COPY --chown=1:1 a ./b/ \\
  # a comment
  /c/*.txt /to/
COPY ["with space", "/to"]
COPY --from=build /built /to
ADD https://example.com/x /to
RUN --mount=type=cache,target=/c --mount=type=bind,source=lock,target=/l true
COPY <<END /to
COPY not-this /to
END
copy conf/${NAME}.ini /to
"""
    assert dockerfiles.sources(text) == ["a", "b", "c/*.txt", "with space", "lock", "conf"]


def test_a_dockerignore_is_anchored_and_its_last_line_decides():
    ignored = dockerfiles.Patterns.of_dockerignore("# all\n*\n!src/\nsrc/*.pyc\n")
    paths = ["a", "docs/a", "src/a.py", "src/a.pyc", "src/deep/a.pyc"]
    assert [each for each in paths if not ignored.cover(each)] == ["src/a.py", "src/deep/a.pyc"]
