import secrets
import socket

import pytest

from tests.support.agents import processes_with
from tests.support.projects import shell_project, study_of
from tests.support.site import KEY
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("sandbox")


def test_it_runs_after_authorization_once_for_each_set_of_dependency_files(site):
    history, commits = shell_project(site, 1)
    commits.append(history.commit("Need b", {"requirements.in": "b\n"}))
    commits.append(history.commit("Need a again", {"requirements.in": "a\n"}))
    setup = '[setup]\ncommand = "mkdir target; echo $(cat requirements.in) $RANDOM$RANDOM > target/built"'
    cases = {f"c{number}": [commit] for number, commit in enumerate(commits)}
    study = study_of(site, history, cases, "cat target/built", setup, test="true")
    assert site.json("submit", study, code=3)["error"]["code"] == "not_authorized"
    assert not list(site.home.cache.glob("images/*"))

    site.run("submit", study, "--max-usd", 1)
    built = [site.evidence(f"{case}/control/1")["final_text"] for case in cases]
    assert [each[0] for each in built] == ["a", "a", "b", "a"]
    assert len(set(built)) == 2

    site.run(
        "submit",
        study_of(site, history, {"c2": cases["c2"]}, "cat target/built", setup, test="true", name="b"),
        "--max-usd",
        1,
    )
    assert site.evidence("c2/candidate/1", "b")["final_text"] == built[2]
    first, second, again = site.bodies("SETUP")
    assert [each["cached"] for each in (first, second, again)] == [False, False, True]
    assert first["setup_blob"] != second["setup_blob"] == again["setup_blob"]
    assert commits[2].encode() in site.blob(again["setup_blob"])
    assert site.json("verify")["ok"]


def test_it_has_the_network_and_the_package_settings_and_an_attempt_has_neither(site):
    site.env |= {
        "PIP_INDEX_URL": "https://me:index-secret@index.invalid/path-secret-0123456789/simple",
        "OTHER_SECRET": "unrelated",
    }
    site.env |= {"HTTPS_PROXY": "http://proxy.invalid:1", "PIP_EXTRA_INDEX_URL": f"https://index.invalid/?key={KEY}"}
    site.write(site.root, {".npmrc": "registry=https://npm.invalid\n//npm.invalid/:_authToken=npm-secret-1\n"})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        look = f"env; cat ~/.npmrc; bash -c ': > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}' && echo connected"
        study = site.agent_study(f"{look}; cat made; echo yes", top=f'setup.command = "{look}; echo built > made"')
        site.run("submit", study, "--max-usd", 1)
    output = site.blob(site.bodies("SETUP")[0]["output_blob"]).decode()
    assert all(
        text in output for text in ("index.invalid/[removed]/simple", "proxy.invalid", "npm.invalid", "connected")
    )
    assert not any(text in output for text in (KEY, "?key=", "unrelated", "index-secret", "npm-secret"))
    evidence = site.evidence()
    assert not any(
        text in evidence["final_text"] for text in ("index.invalid", "proxy.invalid", "npm.invalid", "connected")
    )
    assert (evidence["final_text"].endswith("built\nyes"), evidence["workspace"]) == (True, {})


def test_a_failed_one_stops_the_run_before_any_spending_and_shows_its_end(site, provider):
    study = site.agent_study(
        "echo yes", top="setup.command = \"seq 1000; printf 'no such \\\\033[2Jpackage' >&2; exit 4\""
    )
    said = site.run("submit", study, "--max-usd", 1, code=3).stderr
    assert all(text in said for text in ("exited with 4", "  | 1000\n  | no such \\x1b[2Jpackage", "Spent: $0"))
    assert "| 900" not in said
    assert (site.bodies("RESERVE"), site.bodies("SETUP")[0]["succeeded"]) == ([], False)
    assert site.json("status", study)["stop_reason"] == "setup_failed"
    assert site.json("submit", site.agent_study("echo yes", top='setup.command = "true"'), "--max-usd", 1)["finished"]


def test_one_that_hangs_can_be_cancelled(site):
    duration = f"900.{secrets.randbelow(10**9)}"
    study = site.agent_study("echo yes", top=f'setup.command = "sleep {duration}"')
    site.run("submit", study, "--max-usd", 1, "--detach")
    wait_until(lambda: processes_with(duration))
    assert site.json("status", study)["step"] == "set-up 1 of 1"
    assert site.json("cancel", study)["stop_reason"] == "cancelled"
    assert (processes_with(duration), list(site.home.cache.glob("images/*"))) == ([], [])


# Its instances exist only as archives between commands, and each command unpacks them in another place.
ARCHIVED = """
import asyncio, pickle, tempfile
from pathlib import Path
from ledgerd.environments.local import LocalEnvironment
from ledgerd_contracts import hookimpl
from ledgerd_contracts.environments import Entry, Environment, Instance, Requirements, Stamp
from ledgerd_plugins.bubblewrap import Bubblewrap
from dataclasses import replace

class InMemory(Instance):
    gateway_port = 47831
    def __init__(self, owner, wanted):
        self.owner, self.wanted = owner, wanted
        self.files = {name: {} for name in ("workspace", "origin.git", "home", "tmp")}
        self.files |= pickle.loads((owner.storage / wanted.image).read_bytes()) if wanted.image else {}
    def path(self, folder):
        return Bubblewrap().inside(Path(folder))
    def put(self, folder, entries):
        for each in entries:
            kept = {p: e for p, e in self.files[folder].items() if not f"{p}/".startswith(f"{each.path}/")}
            self.files[folder] = self.files[folder] if each.kind == "folder" else kept
            if each.kind != "absent":
                data = each.data.read_bytes() if isinstance(each.data, Path) else each.data
                self.files[folder][each.path] = each._replace(data=data)
    def walk(self, folder, below="", skip=()):
        for path, each in sorted(self.files[folder].items()):
            if path.startswith(below) and not any(f"{path}/".startswith(f"{s}/") for s in skip):
                yield path, Stamp(each.kind, each.executable, len(each.data), hash(each))
    def take(self, folder, paths):
        return (self.files[folder].get(path, Entry(path, "absent")) for path in paths)
    async def run(self, command):
        far = await LocalEnvironment(Path(), self.owner.label, Bubblewrap()).start(replace(self.wanted, image=None))
        try:
            for folder, files in self.files.items():
                far.put(folder, files.values())
            return await far.run(command)
        finally:
            self.files = {f: {e.path: e for e in far.take(f, dict(far.walk(f)))} for f in self.files}
            await far.stop()
    async def save(self, image):
        self.owner.storage.mkdir(parents=True, exist_ok=True)
        (self.owner.storage / image).write_bytes(pickle.dumps(self.files | {"tmp": {}}))
    async def stop(self):
        self.files = {}

class Far(Environment):
    name = "far"
    unavailable = lambda self: None
    has = lambda self, image: (self.storage / image).exists()
    async def start(self, requirements):
        return InMemory(self, requirements)
    async def clear_leftovers(self):
        pass

@hookimpl
def ledgerd_environments():
    return [Far]
"""


def test_an_environment_plugin_needs_no_file_system_in_common_with_the_daemon(site):
    site.install_plugin("far", ARCHIVED)
    site.configure(top='sandbox = "far"')
    history, commits = shell_project(site, 2)
    agent = "echo 'echo mended' > lib.sh; git commit -qam Mend; cat target/built"
    setup = '[setup]\ncommand = "mkdir target; echo built > target/built"'
    cases = {"one": commits[:1], "two": commits[1:2]}
    site.run("submit", study_of(site, history, cases, agent, setup, test="sh lib.sh | grep mended"), "--max-usd", 1)
    evidence = site.evidence("two/control/1")
    assert (evidence["final_text"], evidence["workspace"]["files"]) == (
        "built",
        [{"path": "lib.sh", "change": "changed"}],
    )
    assert [each["outcome"] for each in site.bodies("GRADE")] == ["pass"] * 4
    assert [(each["sandbox"], each["failed_checks"]) for each in site.bodies("PROBE")] == [("far", [])]
