import json
import shutil
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from ledgerd.core.envelope import from_base64, to_base64
from tests.support.tools import lacking
from trialctl.daemon.client import Client

GOPATH = Path("/usr/share/gocode")


def test_gos_sumdb_accepts_our_checkpoints_and_proofs(site):
    if not shutil.which("go") or not (GOPATH / "src/golang.org/x/mod").exists():
        lacking("it needs Debian's golang-go and golang-golang-x-mod-dev")
    variables = {"PATH": site.env["PATH"], "HOME": str(site.root), "GO111MODULE": "off", "GOPATH": str(GOPATH)}
    source, checker = Path(__file__).with_name("check_with_go.go"), site.root / "checker"
    subprocess.run([shutil.which("go"), "build", "-o", checker, source], env=variables, check=True)

    site.run("submit", site.study(cases=70), "--max-usd", 1, "--json")
    entries, client = site.run("log", "--jsonl").stdout.splitlines(), Client(site.home)
    given = {
        "Key": site.run("checkpoint", "--key").stdout.strip(),
        "Checkpoint": site.run("checkpoint").stdout,
        "Entries": entries,
        "Receipts": [site.run("receipt", seq).stdout for seq in (0, 255, 256, 700, len(entries) - 1)],
        "Consistency": {
            old: list(map(to_base64, client.checkpoint(old).proof)) for old in range(1, len(entries) + 1, 5)
        },
    }

    def check(**changes):
        return subprocess.run([checker], input=json.dumps(given | changes), text=True, capture_output=True, check=False)

    assert check().stdout.split() == [str(len(entries)), "5", str(len(given["Consistency"]))]
    assert check(Entries=[*entries[:-1], "other"]).returncode != 0
    assert check(Consistency={6: given["Consistency"][11]}).returncode != 0
    site.run("receipt", len(entries), code=2)


def test_securesystemslib_accepts_our_envelopes(site):
    site.run("authorize", site.study(), "--max-usd", 1)
    site.run("revoke", "study")
    public = Ed25519PublicKey.from_public_bytes(from_base64(site.bodies("KEY")[0]["public_key"]))
    for body in (*site.bodies("AUTHORIZATION"), *site.bodies("REVOCATION")):
        key = SSlibKey.from_crypto(public, keyid=body["envelope"]["signatures"][0]["keyid"])
        envelope = Envelope.from_dict(body["envelope"])
        assert list(envelope.verify([key], 1)) == [key.keyid]
        envelope.payload += b" "
        with pytest.raises(VerificationError):
            envelope.verify([key], 1)
