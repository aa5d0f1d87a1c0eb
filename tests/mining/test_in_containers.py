"""Mining in a repository's own Dockerfile or devcontainer."""

import json

import pytest

from ledgerd.errors import BadInput
from ledgerd.repositories.git import Git
from tests.support.engines import IMAGE
from tests.support.histories import History
from tests.support.projects import shell_project, word
from trialctl.mining.containers import devcontainers_of, from_devcontainer, from_dockerfile
from trialctl.study.reader import Study

PLACE = ".devcontainer/devcontainer.json"
DEVCONTAINER = """{
    // As editors write it.
    "build": {"dockerfile": "Dockerfile", "context": "..", "args": {"FOLDER": "${localEnv:LOCAL_KEY:/copy}"},},
    "containerEnv": {"FLAVOUR": "a \\"b\\""},
    "onCreateCommand": ".devcontainer/added-later.sh",
    "postCreateCommand": ["touch", "/opt-created"],
}"""


def test_a_devcontainer_is_proposed_and_its_image_holds_no_cases_future(site, podman):
    history, _ = shell_project(site, 1)
    dockerfile = f"FROM {IMAGE}\nARG FOLDER\nCOPY . $FOLDER\n"
    history.commit("Add a devcontainer", {PLACE: DEVCONTAINER, ".devcontainer/Dockerfile": dockerfile})
    test = """[ -e /opt-created -a "$FLAVOUR" = 'a "b"' ] && grep -q nothing /copy/lib.sh && sh tests/run.sh"""
    result = site.run("mine", "repo", "-o", "trial", "--test", test)
    assert ("Mined 1 case" in result.stdout, f"Image:  {PLACE}" in result.stderr) == (True, True)
    images = podman("images", "--quiet")
    assert "1 failing untouched and passing when solved" in site.run("check", "trial").stdout
    assert podman("images", "--quiet") == images
    assert "another image" in site.run("mine", "repo", "-o", "trial", "--image", IMAGE, "--test", test, code=2).stderr


def test_a_dockerfile_in_the_repository_gets_nothing_of_its_working_tree(site):
    history, commits = shell_project(site, 1)
    settings = """name = "s"
cases = "cases"
repository = ".."
setup.dockerfile = "../Dockerfile"
host.plugin = "command"
arms = { a = {}, b = {} }
"""
    files = {"study.toml": settings, "cases/a/task.md": "Do it.", "cases/a/case.toml": f'commit = "{commits[0]}"'}
    site.write(history.path, {"Dockerfile": "FROM a\nCOPY . .", "lib.sh": word(1)})
    image = Study(site.write(history.path / "trial", files)).draft.settings.image
    assert (image.from_commit, image.context) == (True, {})


def repository(site, files):
    (history := History(site.root / "repo")).commit("Start", files)
    return Git(history.path)


def test_a_devcontainers_own_files_come_along_and_what_has_no_effect_is_named(site):
    settings = {"build": {"dockerfile": "Dockerfile", "target": "dev"}, "features": {"go": {}}, "remoteUser": "made"}
    settings |= {"onCreateCommand": {"a": "cd ${containerWorkspaceFolder}", "b": ["echo", "a b"]}}
    files = {
        "Dockerfile": "FROM a AS dev\nCOPY tool.sh /",
        "tool.sh": "",
        "other": "",
        "devcontainer.json": json.dumps(settings),
    }
    git = repository(site, {f".devcontainer/go/{name}": text for name, text in files.items()})
    found = from_devcontainer(git, devcontainers_of(git)[0])
    assert ([each.path for each in found.files], found.table.target) == (["tool.sh", "Dockerfile"], "dev")
    assert (found.commands, found.unsupported) == (["cd /workspace", "echo 'a b'"], ["features"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"dockerComposeFile": "a.yml"}', "compose file"),
        ('{"image": ', "no valid devcontainer"),
        ("[]", "no valid devcontainer"),
        ('{"image": "a", "postCreateCommand": 3}', "no valid devcontainer"),
        ('{"image": "-x"}', "not valid"),
        ('{"build": {"dockerfile": "absent"}}', "no file"),
        ("{}", "neither"),
    ],
)
def test_a_devcontainer_that_cannot_be_used_is_refused(site, text, said):
    with pytest.raises(BadInput, match=said):
        from_devcontainer(repository(site, {PLACE: text}), PLACE)


def test_todays_code_in_a_subfolder_is_never_copied_into_an_image(site):
    git = repository(site, {"backend/Dockerfile": "FROM a\nCOPY src /src", "backend/src/a.py": ""})
    with pytest.raises(BadInput, match="not at the top of the repository"):
        from_dockerfile(git, git.path / "backend/Dockerfile")
