"""Fills a workspace, and makes it a repository with one commit and a local remote."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from ledgerd.programs import SYSTEM_PATH
from ledgerd.run.agents.workplace import GIT_IDENTITY
from ledgerd_contracts.files import Tree

GIT_TIMEOUT_S = 300
_START_REPOSITORY = """
git init -q --template= -b main && git add -A -f && git commit -q --allow-empty -m 'Initial commit' &&
git init -q --template= -b main --bare ../origin.git && git remote add origin ../origin.git &&
git push -q -u origin main && git rev-parse HEAD
"""
# A fixed date gives the same files the same commit, so that a stored workspace can be rebuilt from its changes.
_GIT_VARIABLES = {
    "PATH": ":".join(SYSTEM_PATH),
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z",
    "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z",
    **GIT_IDENTITY,
}


def place_files(folder: Path, tree: Tree, contents: Mapping[str, bytes]) -> None:
    for name, file in tree.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.link is not None:
            path.symlink_to(file.link)
        else:
            path.write_bytes(contents[file.sha256])
            path.chmod(0o755 if file.executable else 0o644)


def start_repository(workspace: Path) -> str:
    """Gives the first commit. A fixture cannot hold a .git, so nothing of the study's runs here. Raises OSError."""
    try:
        result = subprocess.run(
            ["/bin/sh", "-c", _START_REPOSITORY],
            cwd=workspace,
            env=_GIT_VARIABLES,
            capture_output=True,
            timeout=GIT_TIMEOUT_S,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise OSError(str(error)) from None
    if result.returncode:
        raise OSError(f"git could not set up the workspace: {result.stderr.decode(errors='replace')}")
    return result.stdout.decode().strip()
