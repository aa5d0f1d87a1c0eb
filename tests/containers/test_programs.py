"""An agent's program is brought into the image at its frozen version."""

import io
import json
import shutil
import tarfile

from tests.support.engines import IMAGE
from tests.support.tools import program
from tests.support.websites import website

HOST = """
from ledgerd_contracts import hookimpl
from ledgerd_plugins.hosts import command

class Tiny(command.ledgerd_hosts()[0]):
    name, version_arguments, npm_package = "tiny", ("--version",), "tiny-agent"

@hookimpl
def ledgerd_hosts():
    return [Tiny]
"""


def publish(registry, script):
    manifest = {"name": "tiny-agent", "version": "1.2.3", "bin": {"tiny": "tiny.js"}}
    with tarfile.open(registry.folder / "tiny.tgz", "w:gz") as archive:
        for name, text in (("package.json", json.dumps(manifest)), ("tiny.js", f"#!/usr/bin/env node\n{script}")):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.2.3": manifest | {"dist": {"tarball": f"{registry.url}/tiny.tgz"}}}
    (registry.folder / "tiny-agent").write_text(json.dumps({"name": "tiny-agent", "versions": versions}))


def test_a_copy_that_cannot_run_in_the_image_is_replaced_by_the_same_version_from_npm(site, podman):
    podman.add_tools_image("localhost/tests/tools", with_npm=True)
    site.install_plugin("tiny", HOST)
    own = site.write(site.root, {"tiny": f"#!/bin/sh\ncat {site.root}/version\n", "version": "tiny 1.2.3"}) / "tiny"
    own.chmod(0o755)
    site.configure(f'sandbox = "podman"\nprograms.tiny = "{own}"\ncontainers.tools_image = "localhost/tests/tools"')
    study = site.agent_study("", top=f'[setup]\nimage = "{IMAGE}"', program="tiny")
    site.write(study, {"study.toml": (study / "study.toml").read_text().replace('"command"\n', '"tiny"\n')})
    with website(site.root / "registry") as registry:
        site.write(site.root, {".npmrc": f"registry={registry.url}\nfetch-retries=0\nupdate-notifier=false\n"})
        said = site.run("submit", study, "--max-usd", 1, code=3).stderr
        assert all(
            each in said for each in ("`tiny` does not run in this image", "from npm instead", "404", "Spent: $0")
        )
        publish(registry, 'console.log(process.argv[2] == "--version" ? "tiny 1.2.3" : "yes, from npm")')
        site.run("submit", study)
    assert (site.evidence()["final_text"], podman.leftovers()) == ("yes, from npm", [])


def test_an_image_with_no_c_library_gets_a_program_that_needs_one(site, podman):
    podman.add_image("localhost/tests/busybox", programs="busybox")
    shutil.copy(program("curl"), site.root / "fetch")
    site.configure(f'sandbox = "podman"\nprograms.fetch = "{site.root}/fetch"')
    command = "fetch -s file:///workspace/README.md --stderr"
    graders = '[graders.bash]\nplugin = "command"\ncommand = "$SHELL -c \'[[ -n $BASH_VERSION ]]\'"'
    study = site.agent_study("", top='[setup]\nimage = "localhost/tests/busybox"', graders=graders, program=command)
    site.run("submit", study, "--max-usd", 1)
    assert (site.evidence()["final_text"], site.bodies("GRADE")[0]["outcome"]) == ("hello", "pass")
