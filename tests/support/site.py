"""One user's machine: real commands in a clean environment, with every provider on loopback."""

import copy
import gzip
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ledgerd.home import Home, lock_holder
from ledgerd.log.store import Reader
from tests.support.forking import FORK
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until

BIN = Path(sys.executable).parent
KEY = "sk-dummy-5f1c9a7e3b2d4680"
JUDGE_ONLY = "judge-only-7d1e4b"
PRICES = 'prices."my-model" = { input = 3, output = 15, cache_read = 0.3, cache_write = 3.75 }'
CHAT = 'plugin = "chat"\nprovider = "local"\nmodel = "my-model"\nmax_output_tokens = 50'
ARMS = '[arms.control]\ninstructions = "Be plain."\n[arms.candidate]\ninstructions = "Be brief."'
GRADERS = '[graders.correct]\nplugin = "contains"'


class Site:
    def __init__(self, root, provider):
        self.root, self.provider, self.home = root, provider, Home(root / "ledgerd")
        self.home.path.mkdir()
        self.env = {
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(root),
            "LEDGERD_HOME": str(self.home.path),
            "TRIALCTL_HOME": str(root / "trialctl"),
            "LOCAL_KEY": KEY,
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={root}/no-bus",  # No test may take a real lock against sleep.
            FORK: "1",
        }
        self.listen, self.ports = None, ExitStack()
        self.configure()

    def configure(self, top="", local=""):
        address = self.provider.address
        self.home.config.write_text(
            f"{top}\n"
            f'[providers.openai]\nbase_url = "{address}/v1"\n'
            f'[providers.anthropic]\nbase_url = "{address}"\n'
            f'[providers.gemini]\nbase_url = "{address}"\n'
            f'[providers.local-gemini]\napi = "gemini"\nbase_url = "{address}"\nkey_env = "LOCAL_KEY"\n{PRICES}\n'
            f'[providers.local-anthropic]\napi = "anthropic"\nbase_url = "{address}"\nkey_env = "LOCAL_KEY"\n{PRICES}\n'
            f'[providers.local]\napi = "openai"\nbase_url = "{address}/v1"\nkey_env = "LOCAL_KEY"\n{PRICES}\n{local}\n'
        )

    def study(self, name="study", cases=6, top="", host=CHAT, arms=ARMS, graders=GRADERS):
        folder = self.root / name
        folder.mkdir(exist_ok=True)
        rows = "".join(f"c{number},{name} question {number}?,yes\n" for number in range(cases))
        (folder / "cases.csv").write_text(f"id,prompt,expected\n{rows}")
        (folder / "study.toml").write_text(
            f'name = "{name}"\ncases = "cases.csv"\n{top}\n[host]\n{host}\n{arms}\n{graders}\n'
        )
        return folder

    def write(self, folder, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    def agent_study(
        self, script, host="", arms="[arms.control]\n[arms.candidate]", graders=GRADERS, top="", program="sh"
    ):
        """One case folder, with the script as a `command` agent."""
        command = f'plugin = "command"\ncommand = "{program} agent"\nprovider = "local"\nmodel = "my-model"'
        settings = (
            f"{top}\n[host]\n{command}\nmax_output_tokens = 100\nmax_usd_per_attempt = 0.05\n{host}\n{arms}\n{graders}"
        )
        return self.write(
            self.root / "study",
            {
                "study.toml": f'name = "study"\ncases = "cases"\n{settings}\n',
                "agent": script,
                "cases/one/task.md": "Do the task.",
                "cases/one/case.toml": 'expected = "yes"',
                "cases/one/workspace/README.md": "hello\n",
                "cases/one/workspace/src/old.txt": "old\n",
                "cases/one/judge/answer.txt": JUDGE_ONLY,
            },
        )

    def evidence(self, unit="one/control/1", study="study"):
        return self.json("show", study, unit)["attempts"][-1]["evidence"]

    def causes(self, study="study"):
        return {each["unit"]: each["cause"] for each in self.json("show", study)}

    def install_plugin(self, name, source):
        """As pip would leave it: a module, and an entry point that names it."""
        packages = self.root / "packages"
        info = packages / f"{name}-1.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[ledgerd]\n{name} = {name}\n")
        (packages / f"{name}.py").write_text(source)
        self.env |= {"PYTHONPATH": str(packages), "PYTHONDONTWRITEBYTECODE": "1"}

    def start(self, program, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [BIN / program, *map(str, arguments)]
        return subprocess.Popen(command, env=self.env, cwd=self.root, text=True, **pipes | options)

    def run(self, *arguments, code=0, program="trialctl"):
        process = self.start(program, *arguments)
        stdout, stderr = process.communicate()
        assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def sql(self, query, *parameters):
        with closing(sqlite3.connect(self.home.database)) as db, db:
            return db.execute(query, parameters).fetchall()

    def bodies(self, entry_type):
        entries = (json.loads(entry) for (entry,) in self.sql("SELECT entry FROM entries ORDER BY seq"))
        return [entry["body"] for entry in entries if entry["type"] == entry_type]

    def blob(self, digest):
        with closing(Reader(self.home.database)) as reader:
            return reader.blob(digest)

    def blobs(self):
        with closing(Reader(self.home.database)) as reader:
            return {each.digest: each.data for each in reader.blobs}

    @property
    def daemon_pid(self):
        return lock_holder(self.home)

    def kill_daemon(self, number=signal.SIGKILL):
        if pid := self.daemon_pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
            wait_until(lambda: self.daemon_pid != pid)

    def reserve_port(self):
        """Until the test ends, so that no other process is given it before a server starts, or between two."""
        return self.ports.enter_context(reserved_port())

    def share(self):
        """Starts its daemon for a team, on loopback."""
        self.listen = self.listen or f"127.0.0.1:{self.reserve_port()}"
        with self.home.log.open("w") as log:
            self.daemon = self.start("ledgerd", "serve", "--listen", self.listen, stdout=log, stderr=log)
        wait_until(lambda: self.daemon.poll() is not None or any(each.get("url") for each in self.logged("serving")))
        assert self.daemon.poll() is None, self.home.log.read_text()
        self.url = self.logged("serving")[-1]["url"]
        self.listen = self.url.removeprefix("https://")

    def logged(self, message):
        lines = [json.loads(line) for line in self.home.log.read_text().split("\n")[:-1] if line.startswith("{")]
        return [each for each in lines if each["message"] == message]

    def laptop(self, name, *roles):
        """Another machine, with no provider key, that has joined with these roles."""
        other = copy.copy(self)
        other.root = self.root / name
        other.root.mkdir()
        homes = {"HOME": other.root, "LEDGERD_HOME": other.root / "ledgerd", "TRIALCTL_HOME": other.root / "trialctl"}
        other.env = {variable: self.env[variable] for variable in ("PATH", FORK) if variable in self.env}
        other.env |= {variable: str(path) for variable, path in homes.items()}
        if roles:
            other.run("join", self.run("invite", "--name", name, *(f"--role={each}" for each in roles)).stdout.strip())
        return other

    def files_holding(self, secret):
        """Also where it is compressed, in a ledger's blob or a workspace's archive."""
        files = (path for path in self.root.rglob("*") if path.is_file())
        return [path for path in files if any(secret.encode() in data for data in _contents(path))]


def _contents(path):
    yield (data := path.read_bytes())
    if data.startswith(b"SQLite format 3") and path.name == "ledger.db":
        with closing(Reader(path)) as reader:
            yield from (
                gzip.decompress(each.data) if each.data[:2] == b"\x1f\x8b" else each.data for each in reader.blobs
            )
