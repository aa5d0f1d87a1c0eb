import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.manual import ROOT
from tests.support.reviews import packet_of, run_reviewed_study

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture
def owners_port(site):
    """The throwaway daemon's socket on loopback, so that requests get past the door and into the routes."""

    async def pour(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()

    async def forward(reader, writer):
        theirs = await asyncio.open_unix_connection(site.home.socket_address)
        await asyncio.gather(pour(reader, theirs[1]), pour(theirs[0], writer), return_exceptions=True)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(forward, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(server.close)


@pytest.mark.long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("known", [True, False], ids=["real plan and packet", "any"])
def test_schemathesis_finds_no_fault_and_nothing_undocumented(site, provider, owners_port, chance, known):
    run_reviewed_study(site, provider, cases=2)
    packet_of(site)
    (plan,), sent = site.json("list"), len(provider.seen)
    given = f'"path.plan" = "{plan["plan"]}"\n"path.packet" = "{site.json("review", "status", "study")["packet"]}"\n'
    (site.root / "schemathesis.toml").write_text("[parameters]\n" + given * known)
    argv = [Path(sys.executable).with_name("schemathesis"), "run", ROOT / "contracts/openapi.json", "--checks", CHECKS]
    argv += ["--url", f"http://127.0.0.1:{owners_port}", "--exclude-path", "/v1/stop", "--phases", "coverage,fuzzing"]
    argv += [
        "--seed",
        str(chance.randrange(2**31)),
        "--max-examples",
        "50",
        "--suppress-health-check",
        "all",
        "--no-color",
    ]
    result = subprocess.run(argv, cwd=site.root, env=site.env, capture_output=True, text=True, check=False)
    print(result.stdout[-20000:])
    assert result.returncode == 0
    assert site.logged("A request failed.") == []
    assert (len(provider.seen), site.json("verify")["ok"]) == (sent, True)
