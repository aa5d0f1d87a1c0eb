"""Writes what ledgerd adds to an image, as a tar stream: its own tools, or an agent's program.

This file's text is run by the daemon's Python where that fits the image's platform, and otherwise in the tools image.
It is given its order as the variable ORDER. An image may have any C library, so the tools bring their own.
"""

import importlib.machinery
import io
import json
import marshal
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterable, Iterator
from importlib.util import MAGIC_NUMBER
from typing import Any

# Prints the standard modules that importing the supervisor loads.
_LIST_MODULES = """
import sys
sys.path.append(sys.argv[1])
import ledgerd.environments.inside.supervisor, json, warnings, encodings.latin_1, encodings.ascii
files = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
print(json.dumps({name: file for name, file in files.items() if file}))
"""
_GIT_PROGRAMS = ("receive-pack", "upload-pack")


def libraries(program: str) -> tuple[str | None, dict[str, str]]:
    """Its loader, and the paths of its libraries by name. A script or a static program has neither."""
    listed = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    loader = re.search(r"^\s*(/\S*/ld-\S+) \(", listed, re.M) or re.search(r"^\s*(/\S*/ld-\S+) => ", listed, re.M)
    named = re.findall(r"^\s*(\S+) => (/.*) \(0x", listed, re.M)
    return loader and loader[1], {os.path.basename(name): path for name, path in named}


class Bundle:
    def __init__(self, root: str) -> None:
        self.root, self._archive = root, tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=2**20)
        self._added: set[str] = set()

    def write(self, place: str, data: bytes, mode: int = 0o644) -> None:
        member = tarfile.TarInfo(place.lstrip("/"))
        member.size, member.mode = len(data), mode
        self._archive.addfile(member, io.BytesIO(data))

    def script(self, place: str, argv: Iterable[str], before: str = "") -> None:
        self.write(place, f'#!/bin/sh\n{before}exec {shlex.join(argv)} "$@"\n'.encode(), 0o755)

    def copy(self, place: str, source: str, hidden: Iterable[str] = (), follow: bool = True) -> None:
        """A folder with all that is in it. With `follow`, a link gives what it leads to."""
        real = os.path.realpath(source)
        if place in self._added or any(f"{real}/".startswith(f"{each}/") for each in hidden):
            return
        self._added.add(place)
        if not os.access(real, os.R_OK) or not (member := self._archive.gettarinfo(real if follow else source, place)):
            return
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        if member.isreg():
            with open(real, "rb") as file:
                self._archive.addfile(member, file)
        elif member.isdir() or member.issym() or member.islnk():
            self._archive.addfile(member)
        for name in sorted(os.listdir(real)) if member.isdir() else ():
            target = os.path.realpath(path := f"{real}/{name}")
            leads_out = not target.startswith(f"{real}/") and os.path.isfile(target) and "/bin/" not in path
            self.copy(f"{place}/{name}", path, hidden, follow=leads_out)

    def relocated(self, name: str, program: str, also: Iterable[str] = ()) -> list[str]:
        """Gives the command that runs it with its own libraries."""
        loader, found = libraries(program)
        for each in also:
            found = libraries(each)[1] | found
        self.copy(place := f"{self.root}/libexec/{name}", program)
        for library, path in found.items():
            self.copy(f"{self.root}/lib/{library}", path)
        if loader:
            self.copy(f"{self.root}/lib/ld.so", loader)
        return [*[f"{self.root}/lib/ld.so", "--library-path", f"{self.root}/lib"] * bool(loader), place]

    def close(self) -> None:
        # Podman stops reading at the end mark, and then fails if there is padding left.
        tarfile.RECORDSIZE = tarfile.BLOCKSIZE  # type: ignore[misc]
        self._archive.close()


def add_tools(bundle: Bundle, sources: dict[str, str]) -> None:
    import tempfile

    root, version = bundle.root, f"python{sys.version_info[0]}.{sys.version_info[1]}"
    library, extensions = f"{root}/{sys.platlibdir}/{version}", []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources.items():
            os.makedirs(os.path.dirname(path := f"{folder}/{name}"), exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
        listed = subprocess.check_output([sys.executable, "-I", "-S", "-B", "-c", _LIST_MODULES, folder])
        for name, path in json.loads(listed).items():
            if path.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
                bundle.copy(f"{library}/lib-dynload/{os.path.basename(path)}", path)
                extensions.append(path)
                continue
            with open(path, "rb") as source:
                code = compile(source.read(), name, "exec", optimize=2)
            place = name.replace(".", "/") + "/__init__" * path.endswith("__init__.py")
            bundle.write(f"{library}/{place}.pyc", MAGIC_NUMBER + bytes(12) + marshal.dumps(code))
    bundle.write(f"{library}/lib-dynload/.keep", b"")  # Python finds its home by this folder.
    python = bundle.relocated("python", os.path.realpath(sys.executable), extensions)
    bundle.script(f"{root}/python", [*python, "-I", "-S", "-X", "utf8"])
    if bash := shutil.which("bash"):  # The agents' CLIs run their commands in it, and Alpine has none.
        bundle.script(f"{root}/bin/bash", bundle.relocated("bash", bash))
    if not (found := shutil.which("git")):
        raise SystemExit("git is not installed")
    git, before = bundle.relocated("git", found), f"export GIT_EXEC_PATH={root}/bin GIT_TEMPLATE_DIR=\n"
    bundle.script(f"{root}/bin/git", git, before)
    for name in _GIT_PROGRAMS:
        bundle.script(f"{root}/bin/git-{name}", [*git, name], before)


def npm_packages(package: str) -> Iterator[str]:
    """Its folder, and those of all that it depends on. The same node_modules may hold much else."""
    found = [package]
    for folder in found:
        yield folder
        with open(f"{folder}/package.json", "rb") as file:
            manifest = json.load(file)
        for kind in ("dependencies", "optionalDependencies", "peerDependencies"):
            for name in manifest.get(kind) or ():
                above = folder
                while above != "/" and not os.path.isfile(f"{above}/node_modules/{name}/package.json"):
                    above = os.path.dirname(above)
                if above != "/" and (path := f"{above}/node_modules/{name}") not in found:
                    found.append(path)


def add_program(bundle: Bundle, name: str, program: str, node: str | None) -> None:
    """It runs on the image's C library, since Node and Bun start themselves again by their own path."""
    folder, program = f"{bundle.root}/agent", os.path.realpath(program)
    with open(program, "rb") as file:
        is_script = file.read(2) == b"#!"
    package = re.match(r".*/node_modules/(@[^/]+/)?[^/]+", program)
    for each in npm_packages(package[0]) if package and is_script else [program]:
        bundle.copy(f"{folder}/files{each}", each)
    argv, binary = [f"{folder}/files{program}"], program
    if is_script and node:
        argv, binary = [f"{folder}/node", *argv], node
        bundle.copy(argv[0], node)
    loader, found = libraries(binary)
    for path in (*found.values(), *filter(None, [loader])):
        bundle.copy(f"{folder}/libraries{path}", path)
    bundle.script(f"{folder}/bin/{name}", argv)


def installed(order: dict[str, Any]) -> str:
    """Only in a container of the tools image, which is thrown away. Gives the program."""
    os.makedirs(home := "/tmp/agent")
    for name in ("npmrc", "certificates"):
        with open(f"{home}/.{name}", "w", encoding="utf-8") as file:
            file.write(order[name])
    variables = {**os.environ, **order["variables"], "HOME": home}
    variables |= {"NODE_EXTRA_CA_CERTS": f"{home}/.certificates"} if order["certificates"] else {}
    command = ["npm", "install", "--no-fund", "--no-audit", "--prefix", home, "--", order["install"]]
    if status := subprocess.call(command, env=variables, stdin=subprocess.DEVNULL, stdout=sys.stderr):
        raise SystemExit(status)
    return f"{home}/node_modules/.bin/{order['name']}"


def main(order: dict[str, Any]) -> None:
    bundle = Bundle(order["root"])
    if "sources" in order:
        add_tools(bundle, order["sources"])
    if "program" in order:
        add_program(bundle, order["name"], order["program"], order["node"])
    if "install" in order:
        add_program(bundle, order["name"], installed(order), shutil.which("node"))
    for path in order.get("shared", ()):
        bundle.copy(order.get("below", "") + path, path, order.get("hidden", ()))
    if script := order.get("script"):
        bundle.copy(place := f"{bundle.root}/agent/files{script}", script)
        bundle.script(f"{bundle.root}/agent/bin/{os.path.basename(script)}", [place])
    bundle.close()


if __name__ == "__main__":
    main(json.loads(globals()["ORDER"]))
