"""The Linux sandbox: new namespaces of every kind, and only listed files."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ledgerd_contracts import Confinement, Sandbox, Unavailable, hookimpl

# A list, never all of /: a unix socket can be connected to even on a read-only mount. /usr/src holds projects.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SYSTEM = (
    *(f"{root}/{name}" for root in ("", "/usr") for name in _PROGRAMS),
    *(f"{root}/{name}" for root in ("/usr", "/usr/local") for name in ("include", "share")),
    *(f"/usr/local/{name}" for name in _PROGRAMS),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "passwd", "group", "hosts", "nsswitch.conf")),
    *("/etc/localtime", "/etc/os-release"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
_NETWORK = ("/etc/resolv.conf",)
_SEPARATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "localhost")
TRY_TIMEOUT_S = 30

_REFUSAL = re.compile(r"[Pp]ermission|not permitted|namespace")
_CONTAINER_MARKS = (".dockerenv", "run/.containerenv")  # Docker's and Podman's.
_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_PROFILE = "/etc/apparmor.d/bwrap"
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


class Bubblewrap(Sandbox):
    name = "bubblewrap"
    has_own_network = True

    def __init__(self) -> None:
        self._program = shutil.which("bwrap") or shutil.which("bwrap", path=os.defpath)

    def unavailable(self) -> Unavailable | None:
        if sys.platform != "linux":
            return Unavailable("unsupported_system", "bubblewrap needs Linux. Install Docker or Podman, and start it")
        if self._program is None:
            return Unavailable("sandbox_missing", "Install bubblewrap, for example with: apt install bubblewrap")
        try:
            command = self.command(Confinement((), (), (), ()), ["/bin/sh", "-c", ":"])
            subprocess.run(command, env={}, capture_output=True, check=True, timeout=TRY_TIMEOUT_S)
        except (OSError, subprocess.SubprocessError) as error:
            said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip() or type(error).__name__
            return Unavailable("sandbox_blocked", f"{advice(said, self._program)}. bwrap said: {said.rstrip('.')}")
        return None

    def inside(self, folder: Path) -> str:
        return "/home/agent" if folder.name == "home" else f"/{folder.name}"

    def command(self, confinement: Confinement, argv: Sequence[str]) -> list[str]:
        # As process 1 the command cannot be killed from inside, and its exit takes every other process along.
        arguments = [self._program or "bwrap", *_SEPARATION, "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
        for option, folders in (("--bind", confinement.writable), ("--ro-bind", confinement.unwritable)):
            for folder in folders:
                arguments += [option, str(folder), self.inside(folder)]
        arguments += ["--share-net"] * confinement.network
        shared = _outermost([*map(Path, _SYSTEM + _NETWORK * confinement.network), *confinement.shared])
        for path in shared:
            # A program may find its other files by following its own link.
            is_link = path.is_symlink() and not path.is_dir() and not str(path).startswith("/etc/")
            arguments += (
                ["--symlink", str(path.resolve()), str(path)] if is_link else ["--ro-bind", str(path), str(path)]
            )
        return [*arguments, *_covers(confinement.hidden, shared), "--remount-ro", "/", "--chdir", "/", "--", *argv]


def advice(said: str, program: str, root: Path = Path("/")) -> str:
    """How to unblock bwrap. Its own words seldom name the cause, so the machine's settings are read too."""

    def setting(name: str) -> str:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return ""

    if not _REFUSAL.search(said):
        return f"Reinstall bubblewrap, since {program} does not work"
    is_restricted = setting(_APPARMOR) == "1"
    if any((root / each).exists() for each in _CONTAINER_MARKS):
        options = " ".join(f"--security-opt {each}=unconfined" for each in ("seccomp", "apparmor", "systempaths"))
        on_its_host = f". If it is still blocked, run on the container's host: sudo sysctl -w {_APPARMOR}=0"
        return (
            "This runs inside a container, whose defaults block bubblewrap. "
            f"Start the container with: {options}{on_its_host * is_restricted}"
        )
    if is_restricted:
        profile = f"abi <abi/4.0>, profile bwrap {os.path.realpath(program)} flags=(unconfined) {{ userns, }}"
        return (
            "AppArmor blocks bubblewrap, as it does by default from Ubuntu 24.04. Allow it with: "
            f"echo {shlex.quote(profile)} | sudo tee {_PROFILE} && sudo apparmor_parser -r {_PROFILE} "
            f"(or, on a machine that is thrown away, such as a CI runner: sudo sysctl -w {_APPARMOR}=0)"
        )
    for name, value in _SWITCHES.items():
        if setting(name) == "0":
            return f"User namespaces are switched off. Allow them with: sudo sysctl -w {name}={value}"
    return "Allow unprivileged user namespaces"


def _outermost(paths: Sequence[Path]) -> list[Path]:
    present = {path for path in paths if path.exists()}
    return sorted(path for path in present if present.isdisjoint(path.parents))


def _covers(hidden: Sequence[Path], shared: Sequence[Path]) -> Iterator[str]:
    mounts = [(mount, os.path.realpath(mount)) for mount in shared]  # pathlib is slow, and every command comes here.
    for secret in _outermost([path.resolve() for path in hidden]):
        for mount, real in mounts:
            if f"{secret}/".startswith(f"{real.rstrip('/')}/"):
                place = str(mount / secret.relative_to(real))
                yield from ["--tmpfs", place] if secret.is_dir() else ["--ro-bind", "/dev/null", place]


@hookimpl
def ledgerd_sandboxes() -> list[type[Sandbox]]:
    return [Bubblewrap]
