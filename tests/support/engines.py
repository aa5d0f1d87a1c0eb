"""Container engines of the tests' own, with their own storage, and images made from this machine's programs.

No registry is asked. The settings here are those that an engine needs inside another sandbox, such as CI's.
"""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pytest

from ledgerd.environments.inside.bundles import libraries
from ledgerd.files import remove_folder
from tests.support.tools import lacking, program
from tests.support.waiting import wait_until

IMAGE = "localhost/tests/base:1"  # Has a shell and curl, but neither git nor Python.
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = """sh bash curl env cat ls cp mv rm mkdir mkfifo ln chmod chown touch head tail tr cut wc sort seq sleep id
stat readlink dirname basename uname date mktemp tee true false grep sed find xargs dd nproc setsid timeout sha256sum"""
# Each is bounded, so that a limit that fails costs a test and not the machine.
EATERS = {
    "memory_mb": "head -c 400M /dev/zero | tail -c 400M | sleep 900",
    "disk_mb": "head -c 60M /dev/zero > large; sleep 900",
    "processes": "for each in $(seq 200); do sleep 900 & done; wait",
}
_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nsomeone:x:1234:1234::/home/someone:/bin/sh\n",
    "etc/group": "root:x:0:\nsomeone:x:1234:\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
}
_PODMAN = """[containers]
netns = "host"
default_ulimits = ["nofile=4096:4096", "nproc=8192:8192"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{0}/tmp"
"""
_DOCKERD = (
    "exec dockerd --bridge none --iptables=false --ip-forward=false --data-root $0/data --exec-root $0/run "
    "--pidfile $0/pid --host unix://$0/socket"
)


def root_file_system(programs, paths=(), links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:

        def add(name, data=b"", **facts):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            for key, value in facts.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(data))

        for name, mode, owner in (("tmp", 0o1777, 0), ("root", 0o700, 0), ("home/someone", 0o755, 1234)):
            add(name, type=tarfile.DIRTYPE, mode=mode, uid=owner, gid=owner)
        add("bin", type=tarfile.SYMTYPE, linkname="usr/bin")
        for name, text in _FILES.items():
            add(name, text.encode())
        needed = set()
        for name in programs.split():
            archive.add(path := shutil.which(name, path=PATH) or program(name), f"usr/bin/{name}")
            loader, found = libraries(path)
            needed |= {*found.values(), *filter(None, [loader])}
        for path in filter(os.path.isfile, paths):
            loader, found = libraries(path) if os.access(path, os.X_OK) or path.endswith(".so") else (None, {})
            needed |= {*found.values(), *filter(None, [loader])}
        for path in {*needed, *paths}:
            archive.add(path, path)
        if programs == "busybox":
            links = dict.fromkeys(subprocess.check_output(["busybox", "--list"], text=True).split(), "busybox")
        for name in {*(links or ())} - {"busybox"}:
            add(f"usr/bin/{name}", type=tarfile.SYMTYPE, linkname=links[name])
    return buffer.getvalue()


class Engine:
    records = None  # Of the images that ledgerd has made in it.

    def __init__(self, name, variables):
        self.name, self.variables = name, variables

    def __call__(self, *arguments, stdin=None, check=True):
        variables = {"PATH": PATH, **self.variables}
        done = subprocess.run([self.name, *map(str, arguments)], env=variables, input=stdin, capture_output=True)
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout.decode()

    def add_image(self, name, *changes, programs=_PROGRAMS):
        """`changes` are lines of a Dockerfile, such as `USER someone`."""
        self("import", *(f"--change={each}" for each in changes), "-", name, stdin=root_file_system(programs))

    def add_tools_image(self, name, with_npm=False):
        """With this machine's own programs, in place of the official image."""
        library = Path(sysconfig.get_path("stdlib"))
        packages = ("collections", "encodings", "importlib", "json", "re")
        modules = [*library.glob("*.py"), *library.glob("lib-dynload/*.so"), *(library / each for each in packages)]
        paths = [python := os.path.realpath(sys.executable), *map(str, modules)]
        programs, links = "sh bash git ldd env", {"python3": python}
        if with_npm:
            programs, links["npm"] = f"{programs} node", os.path.realpath(program("npm"))
            paths.append(str(Path(links["npm"]).parents[1]))
        self("import", "-", name, stdin=root_file_system(programs, paths, links))

    def leftovers(self):
        """Its containers, a build's too, and its volumes."""
        containers = self("ps", "--all", "--quiet", *["--external"] * (self.name == "podman"))
        return [*containers.split(), *self("volume", "ls", "--quiet").split()]

    def serve(self, site, named=True, fresh=False):
        """Makes it that site's engine. Call it after any `site.configure` of your own."""
        site.env |= self.variables
        site.env["PATH"] += ":/usr/sbin"
        if not (fresh or (own := site.home.path / "environments" / self.name).exists()):
            own.parent.mkdir(exist_ok=True)
            own.symlink_to(self.records)  # Adding the tools to IMAGE anew would cost each test three seconds.
        if named:
            site.home.config.write_text(f'sandbox = "{self.name}"\n{site.home.config.read_text()}')
        return self


@contextmanager
def _podman(folder):
    program("podman")
    (folder / "containers.conf").write_text(_PODMAN.format(folder))
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/data"\nrunroot = "{folder}/run"\n'
    )
    (folder / "registries.conf").write_text("")
    names = {"CONTAINERS_CONF": "containers", "CONTAINERS_STORAGE_CONF": "storage"}
    names["CONTAINERS_REGISTRIES_CONF"] = "registries"
    engine = Engine("podman", {variable: f"{folder}/{name}.conf" for variable, name in names.items()})
    try:
        yield engine
    finally:
        engine("rm", "--all", "--force", "--time=0", check=False)
        subprocess.run(["umount", folder / "data/overlay"], capture_output=True)


@contextmanager
def _serving(engine, folder, hidden, script, variables):
    """In a network of its own, and with those folders out of sight."""
    covers = "".join(f"[ ! -e {each} ] || mount -t tmpfs none {each}; " for each in hidden)
    command = ["unshare", "--mount", "--net", "sh", "-ec", covers + script, folder]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env={"PATH": PATH, **variables}, cwd="/", stdout=log, stderr=log)
    try:
        wait_until(
            lambda: process.poll() is not None or ((folder / "socket").exists() and engine("images", check=False))
        )
        assert process.poll() is None, (folder / "log").read_text()
        yield engine
    finally:
        process.terminate()
        process.wait()


def _docker(folder, hidden):
    if not shutil.which("dockerd", path=PATH):
        lacking("Docker's engine, `dockerd`, is not installed")
    client = Engine("docker", {"DOCKER_HOST": f"unix://{folder}/socket", "DOCKER_CONFIG": str(folder / "client")})
    return _serving(client, folder, hidden, _DOCKERD, {})


@contextmanager
def _podman_service(folder, hidden):
    """As `podman machine` has it."""
    with _podman(folder) as own:
        script = f"exec podman system service --time=0 unix://{folder}/socket"
        client = Engine("podman", {"CONTAINER_HOST": f"unix://{folder}/socket"})
        with _serving(client, folder, hidden, script, own.variables):
            yield client


@contextmanager
def started(kind):
    """The kinds are "podman", "docker", "remote" (a Docker) and "remote-podman". Each has the image IMAGE."""
    if sys.platform != "linux" or os.geteuid():
        lacking("the tests start container engines of their own, which needs root on Linux")
    folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/var/tmp"))
    ours = [Path(__file__).parents[2], Path.home(), tempfile.gettempdir()]
    starts = {
        "podman": lambda: _podman(folder),
        "docker": lambda: _docker(folder, []),
        "remote": lambda: _docker(folder, ours),
        "remote-podman": lambda: _podman_service(folder, ours),
    }
    try:
        with starts[kind]() as engine:
            engine.add_image(IMAGE)
            engine.records = folder / "records"
            engine.records.mkdir()
            yield engine
    finally:
        remove_folder(folder)


@pytest.fixture(scope="session")
def engines():
    """Each is started when it is first asked for."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(started(kind)))


@pytest.fixture
def podman(engines, site):
    """That site's sandbox, with the image IMAGE. After `site.configure`, call its `serve` again."""
    return engines("podman").serve(site)
