"""The git commit that a study was frozen at."""

import subprocess
from pathlib import Path

from ledgerd_contracts.entries import GitState

TIMEOUT_S = 20


def git_state(folder: Path) -> GitState | None:
    """None outside a repository, before its first commit, or without git."""
    try:
        commit = _git(folder, "rev-parse", "--verify", "HEAD").decode().strip()
        return GitState(commit, dirty=bool(_git(folder, "status", "--porcelain")))
    except (OSError, subprocess.SubprocessError):
        return None


def _git(folder: Path, *arguments: str) -> bytes:
    # A downloaded study's own git settings could otherwise name a program for `status` to run.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=TIMEOUT_S).stdout
