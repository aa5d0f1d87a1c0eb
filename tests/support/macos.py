"""A machine that looks like a Mac to ledgerd: no /proc or /sys, `darwin`, and none of Python's Linux-only calls.

psutil stands in for the Mac's own process table, so it alone is told where /proc has gone.
"""

import shlex
import sys
import sysconfig
import venv

from tests.support.forking import FORK
from tests.support.tools import program

_DISGUISE = """
import os, select, socket, sys, sysconfig
import psutil

psutil.PROCFS_PATH = {proc!r}
sysconfig.get_config_vars()  # It finds its data by the platform's name.
sys.platform = "darwin"
# urllib imports this on a Mac.
sys.modules["_scproxy"] = scproxy = type(sys)("_scproxy")
scproxy._get_proxies, scproxy._get_proxy_settings = dict, lambda: dict(exclude_simple=False, exceptions=[])
for module, names in (
    (os, "O_PATH O_TMPFILE O_NOATIME sched_getaffinity sched_setaffinity pidfd_open memfd_create eventfd pipe2 splice"),
    (os, "fdatasync posix_fallocate posix_fadvise copy_file_range getxattr setxattr listxattr waitid unshare"),
    (socket, "SO_PEERCRED SO_PASSCRED SOCK_CLOEXEC SOCK_NONBLOCK TCP_KEEPIDLE TCP_CORK AF_NETLINK"),
    (select, "epoll"),
):
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.pop("selectors", None)


def refuse(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] == "prctl":
        raise AttributeError("a Mac has no prctl")


sys.addaudithook(refuse)
"""


def make_a_mac(site):
    """From here on, the site's commands run as on a Mac, where TMPDIR is a link."""
    root, packages = site.root / "mac", sysconfig.get_path("purelib")
    venv.create(root, symlinks=True)
    for name in ("proc", "private/tmp"):
        (root / name).mkdir(parents=True)
    (root / "tmp").symlink_to("private/tmp")
    own = root / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    (own / "as_a_mac.py").write_text(_DISGUISE.format(proc=str(root / "proc")))
    (own / "mac.pth").write_text(f"import site; site.addsitedir({packages!r}); import as_a_mac\n")
    hide = f"mount --rbind /proc {shlex.quote(str(root))}/proc; mount -t tmpfs none /proc; mount -t tmpfs none /sys"
    for name in ("trialctl", "ledgerd"):
        inside = f'{hide}; exec {shlex.quote(str(root))}/bin/python -m {name} "$@"'
        script = f'#!/bin/sh\nexec {program("unshare", "util-linux")} -rm sh -ec {shlex.quote(inside)} sh "$@"\n'
        (site.write(root, {name: script}) / name).chmod(0o755)
    start = site.start
    site.start = lambda name, *arguments, **options: start(root / name, *arguments, **options)
    site.env["TMPDIR"] = str(root / "tmp")
    del site.env[FORK]
