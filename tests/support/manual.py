"""The manual's own code blocks."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands(page, number, instead=None):
    """A block of shell commands, with the reader's own values put for its placeholders."""
    script = blocks(page, "sh")[number]
    for placeholder, value in (instead or {}).items():
        assert placeholder in script
        script = script.replace(placeholder, str(value))
    return script


def run_shell(site, script, code=0, **variables):
    result = subprocess.run(
        ["bash", "-ec", script],
        env=site.env | variables,
        cwd=site.root,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == code, f"{script}\n{result.stdout}\n{result.stderr}"
    return result.stdout
