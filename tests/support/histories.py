"""Builds small git repositories, commit by commit."""

import os
import subprocess
from textwrap import dedent

from ledgerd.repositories.git import Git


class History:
    def __init__(self, path):
        self.path, self._time = path, 1_700_000_000
        path.mkdir(parents=True)
        self.run("init", "-q", "-b", "main")

    @property
    def git(self):
        return Git(self.path)

    def run(self, *arguments, author="Ada", stdin=b""):
        self._time += 60
        facts = {"NAME": author, "EMAIL": "someone@example.com", "DATE": f"{self._time} +0000"}
        variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in facts.items()}
        variables |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-C", self.path, *arguments]
        return (
            subprocess.run(command, env=variables, input=stdin, capture_output=True, check=True).stdout.decode().strip()
        )

    def commit(self, message, files, author="Ada"):
        """A file whose text is None is deleted."""
        for name, text in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_text(dedent(text))
        self.run("add", "-A")
        self.run("commit", "-q", "-m", message, author=author)
        return self.run("rev-parse", "HEAD")

    def feature(self, name, message=None, **options):
        """A function of that name, with its test."""
        files = {f"{name}.py": f"def {name}():\n    return 1\n", f"test_{name}.py": f"from {name} import {name}\n"}
        return self.commit(message or f"Add {name}", files, **options)

    def switch(self, branch):
        self.run("switch", "-q", *(() if self.run("branch", "--list", branch) else ("-c",)), branch)

    def merge(self, branch, message, into="main"):
        self.switch(into)
        self.run("merge", "-q", "--no-ff", "-m", message, branch)
        return self.run("rev-parse", "HEAD")
