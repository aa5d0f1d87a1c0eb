"""What an attempt on a large repository costs beyond its agent, beside a plain copy of the files."""

import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.measuring import Result, new_site, peak_kb, serving
from tests.support.histories import History
from tests.support.projects import study_of

ROUNDS = 5
ARMS = '[arms.control]\nagent_files = "HEAD"\n[arms.candidate]\nagent_files = "working-tree"'


def _history(path, files):
    """10 KB a file. The second case starts later than the prepared checkout, as most do."""
    history, seeded = History(path), random.Random(1)
    for number in range(files):
        (folder := path / f"src/part{number // 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.txt").write_text(seeded.randbytes(5000).hex())
    history.run("config", "gc.auto", "0")
    commits = [history.commit("Start", {"CLAUDE.md": "Old."}), history.commit("Go on", {"src/part0/file0.txt": "new"})]
    (path / "CLAUDE.md").write_text("New.")
    return history, commits


def _copy_s(source):
    with tempfile.TemporaryDirectory() as target:
        began = time.monotonic()
        subprocess.run(["cp", "-a", source, Path(target, "copy")], check=True)
        return time.monotonic() - began


def _attempts_s(site):
    """From PREPARED to RESULT. The copy before it may still be being removed meanwhile."""
    entries = [json.loads(entry) for (entry,) in site.sql("SELECT entry FROM entries ORDER BY seq")]
    began, ended = ([each["at_ms"] for each in entries if each["type"] == kind] for kind in ("PREPARED", "RESULT"))
    return [(end - start) / 1000 for start, end in zip(began, ended, strict=True)]


def repository(scratch, provider, files=20_000, rounds=ROUNDS):
    site = new_site(scratch, f"repository-{files}", provider)
    history, commits = _history(site.root / "repo", files)
    cases, copies = {"first": commits[:1], "later": commits[1:]}, []
    with serving(site):
        # In turns, since a disk's speed drifts.
        for number in range(1, rounds + 1):
            study = study_of(site, history, cases, "echo new > src/new.txt; echo yes", f"round = {number}", ARMS)
            settings = (study / "study.toml").read_text().replace('"tests"', '"workspace"\ncreated = ["src/new.txt"]')
            site.run("submit", site.write(study, {"study.toml": settings}), "--max-usd", 1, "--concurrency", 1)
            copies += [_copy_s(history.path / "src") for _ in range(2)]
        memory_mb = peak_kb(site.daemon_pid) / 1024
    assert [each["outcome"] for each in site.bodies("GRADE")] == ["pass"] * 4 * rounds
    copy_s, size = statistics.median(copies), f"{files:,} files and {files // 100:,} MB"
    attempt_s = statistics.median(_attempts_s(site))
    yield Result(f"an idle attempt on {size}", attempt_s, 2 * copy_s, "s", f"twice cp -a, which took {copy_s:.2f} s")
    yield Result("the daemon's memory meanwhile", memory_mb, 300, "MB", size)


def large_repository(scratch, provider):
    return repository(scratch, provider, 200_000, 1)
