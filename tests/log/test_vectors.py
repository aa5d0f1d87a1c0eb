import json

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.core import envelope
from ledgerd.log import merkle
from ledgerd.log.notes import BadNote, Checkpoint, VerifierKey, open_note
from ledgerd_contracts.commands import Envelope
from ledgerd_contracts.records import canonical_json
from tests.support.shared import shared_json

TREE = shared_json("vectors/rfc6962.json")
DERIVED = shared_json("vectors/derived.json")
KEY = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(shared_json("vectors/ed25519.json")["seed"]))
LEAVES = [merkle.leaf_hash(bytes.fromhex(each)) for each in TREE["leaves_hex"]]


def root_of(start, end):
    tree = merkle.Frontier()
    for leaf in LEAVES[start:end]:
        tree.add(leaf)
    return tree.root()


def test_leaves_and_roots():
    assert [leaf.hex() for leaf in LEAVES] == TREE["leaf_hashes"]
    assert [root_of(0, size).hex() for size in range(9)] == TREE["roots_by_size"]


@pytest.mark.parametrize("case", TREE["inclusion"])
def test_inclusion_proofs(case):
    proof = merkle.prove_inclusion(root_of, case["index"], case["size"])
    assert [each.hex() for each in proof] == case["proof"]
    leaf, root = bytes.fromhex(case["leaf_hash"]), bytes.fromhex(case["root"])
    assert merkle.check_inclusion(leaf, case["index"], case["size"], proof, root)


@pytest.mark.parametrize("case", TREE["consistency"])
def test_consistency_proofs(case):
    proof = merkle.prove_consistency(root_of, case["old_size"], case["new_size"])
    assert [each.hex() for each in proof] == case["proof"]
    old, new = bytes.fromhex(case["old_root"]), bytes.fromhex(case["new_root"])
    assert merkle.check_consistency(case["old_size"], old, case["new_size"], new, proof)


@pytest.mark.parametrize("case", shared_json("vectors/signed_note.json")["cases"])
def test_signed_notes(case):
    key = VerifierKey.parse(case["vkey"])
    assert open_note(case["note"], key) == case["text"]
    with pytest.raises(BadNote):
        open_note("X" + case["note"], key)


def test_a_checkpoint_with_other_signers_opens():
    case = shared_json("vectors/cosigned_checkpoint.json")
    assert Checkpoint.open(case["note"], VerifierKey.parse(case["log_vkey"])).size == case["size"]


def test_our_checkpoint_has_the_known_bytes():
    name = "example.com/test-log"
    assert str(VerifierKey(name, KEY.public_key().public_bytes_raw())) == DERIVED["vkey"]
    assert Checkpoint(name, 8, root_of(0, 8)).sign(KEY) == DERIVED["checkpoint"]


def test_dsse():
    published = shared_json("vectors/dsse.json")
    assert envelope.signed_bytes(published["envelope"]["payloadType"], b"hello world") == published["pae"].encode()
    known = msgspec.convert(DERIVED["dsse_envelope"], Envelope)
    payload = envelope.from_base64(known.payload)
    assert envelope.signed_bytes(known.payload_type, payload).hex() == DERIVED["dsse_pae_hex"]
    assert envelope.seal(known.payload_type, payload, KEY).signatures[0].sig == known.signatures[0].sig
    assert envelope.is_signed_by(known, KEY.public_key().public_bytes_raw())


@pytest.mark.parametrize("case", shared_json("vectors/jcs.json")["cases"], ids=lambda case: case["name"])
def test_canonical_json_is_exact_or_refuses(case):
    value = json.loads(case["input"])
    if case["name"] in ("arrays", "unicode"):
        assert canonical_json(value).hex() == case["output_hex"]
    else:
        with pytest.raises(ValueError, match="only"):
            canonical_json(value)
