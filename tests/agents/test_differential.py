"""The same scripted sessions, with each real CLI run directly and under ledgerd. Both must end the same way."""

import json
import random
import struct
import subprocess
import zlib
from contextlib import closing

import pytest

from ledgerd.log.store import Reader
from ledgerd.workspaces.changes import entries_in
from tests.support.stand_ins import host_of

BOTH = pytest.mark.parametrize("name", ["claude", "codex"])
MODELS = {"claude": "claude-opus-5-6", "codex": "gpt-5.5"}
FILES = {f"src/file{number}.txt": f"Line of file {number}, which says little.\n" * 60 for number in range(40)}
LONG = "".join(f"Line {number:05} of a long file.\n" for number in range(1800))  # 12,000 tokens.
# Each begins at that request, and all are in one session.
FAULTS = [
    {"fault": "500", "after": 1},
    {"fault": "stream-overloaded", "after": 3},
    {"fault": "stream-rate-limit", "after": 5},
    {"fault": "429", "after": 7, "requests": 3, "retry_after_s": 0},
    {"fault": "cut-stream", "after": 11},
]


def png():
    """Noise, so that it stays at 250 KB."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + random.Random(row).randbytes(290 * 3) for row in range(290))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 290, 290, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def session(name, root):
    if name == "claude":
        reads = [{"tool": "Read", "input": {"file_path": f"{root}/{path}"}} for path in (*FILES, "picture.png")]
        return [*reads, {"tool": "Write", "input": {"file_path": f"{root}/long.txt", "content": LONG}}]
    patch = "*** Begin Patch\n*** Add File: long.txt\n" + "".join(f"+{line}\n" for line in LONG.splitlines())
    image = {"tool": "view_image", "input": {"path": f"{root}/picture.png"}}
    return [
        *({"shell": f"cat {path}"} for path in FILES),
        image,
        {"tool": "apply_patch", "input": f"{patch}*** End Patch\n"},
    ]


def faulty_session(name, root):
    return [{"shell": f"echo step {number} >> steps.txt"} for number in range(6)]


def lay_out(site, folder):
    (site.write(folder, FILES) / "picture.png").write_bytes(png())
    return folder


def run_directly(site, provider, name, steps, weather):
    """As its user would, with its own retries and output limit."""
    folder, home = lay_out(site, site.root / "direct"), site.root / "direct-home"
    (home / ".codex").mkdir(parents=True)
    provider.replies({"steps": steps(name, folder), "text": "yes"}, weather=weather)
    variables = {"PATH": site.env["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1"}
    if name == "claude":
        variables |= {"ANTHROPIC_BASE_URL": provider.address, "ANTHROPIC_API_KEY": "dummy"}
        variables |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        argv = ["claude", "-p", "--model", MODELS[name], "--allowedTools", "Read,Write,Bash"]
    else:
        variables |= {"CODEX_API_KEY": "dummy"}
        own = f'model_providers.own={{name="own",base_url="{provider.address}/v1",env_key="CODEX_API_KEY"}}'
        argv = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "--model", MODELS[name]]
        argv += [
            "-c",
            'model_provider="own"',
            "-c",
            own,
            "-c",
            "analytics.enabled=false",
            "--disable",
            "plugins",
            "--disable",
            "apps",
            "-",
        ]
    done = subprocess.run(argv, input="Do it.", env=variables, cwd=folder, capture_output=True, text=True, check=False)
    files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    made = {path: data for path, data in files.items() if path not in (*FILES, "picture.png")}
    return done.returncode == 0, done.stdout.strip(), made


def run_under_ledgerd(site, provider, name, steps, weather):
    """The candidate says nothing, so that only the control's session is played."""
    provider.seen.clear()
    provider.replies(
        {"if_prompt": "Say nothing", "text": "no"}, {"steps": steps(name, "/workspace"), "text": "yes"}, weather=weather
    )
    prices = f'prices."{MODELS[name]}" = {{ input = 1, output = 20 }}'
    site.home.config.write_text(
        site.home.config.read_text().replace('prices."my-model"', f'{prices}\nprices."my-model"')
    )
    host = host_of(name).replace("my-model", MODELS[name]).replace("attempt = 1", "attempt = 2")
    arms = '[arms.control]\n[arms.candidate]\nprompt_template = "Say nothing. {{prompt}}"'
    study = site.agent_study("", arms=arms)
    (study / "study.toml").write_text(
        f'edition = 2\nname = "study"\ncases = "cases"\n[host]\n{host}\n{arms}\n[graders.g]\nplugin = "contains"'
    )
    lay_out(site, study / "cases/one/workspace")
    site.run("submit", study, "--max-usd", 40, "--concurrency", 1)
    [attempt] = site.json("show", "study", "one/control/1")["attempts"]
    result = next(each for each in site.bodies("RESULT") if each["attempt"] == attempt["attempt"])
    with closing(Reader(site.home.database)) as reader:
        made = {
            each.path: each.data for each in entries_in(reader.blob(result["workspace_blob"])) if each.kind == "file"
        }
    return attempt["state"] == "SUCCEEDED", attempt["evidence"]["final_text"], made


def output_limits(provider):
    return {each.body.get("max_tokens") for each in provider.seen}


@BOTH
def test_forty_reads_an_image_and_a_long_write_end_the_same(site, provider, name):
    direct = run_directly(site, provider, name, session, [])
    assert direct == (True, "yes", {"long.txt": LONG.encode()})
    asked = output_limits(provider)
    assert run_under_ledgerd(site, provider, name, session, []) == direct
    assert output_limits(provider) == asked
    assert any(
        "image/png" in json.dumps(each.body) or "image/jpeg" in json.dumps(each.body) for each in provider.seen[-3:]
    )
    # Only what is new is reserved at a token a byte.
    used = {each["request"]: each["usage"]["input_uncached"] for each in site.bodies("SETTLEMENT")}
    spare = [each["bound"]["input_tokens"] - used[each["request"]] for each in site.bodies("REQUEST")]
    assert (min(spare) > 0, sum(each < 4000 for each in spare) >= 38) == (True, True), spare


@BOTH
def test_each_passing_fault_ends_the_same(site, provider, name):
    direct = run_directly(site, provider, name, faulty_session, FAULTS)
    assert direct == (True, "yes", {"steps.txt": "".join(f"step {number}\n" for number in range(6)).encode()})
    assert run_under_ledgerd(site, provider, name, faulty_session, FAULTS) == direct
    assert sum("resend_of" in each for each in site.bodies("REQUEST")) == 7


def test_forty_dollars_run_four_claude_attempts_at_once_at_its_own_output_limit(site, provider):
    provider.hold_after, site.env["ANTHROPIC_API_KEY"] = 0, "dummy"
    host = f'plugin = "claude"\nmodel = "{MODELS["claude"]}"\nmax_usd_per_attempt = 2'
    site.run(
        "submit", site.study(cases=2, top="edition = 2", host=host), "--max-usd", 40, "--concurrency", 4, "--detach"
    )
    provider.wait_for(4)
    assert output_limits(provider) == {128_000}
    provider.release()
    assert site.json("watch", "study")["units"] == {"SUCCEEDED": 4}
