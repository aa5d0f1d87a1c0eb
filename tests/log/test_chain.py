import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.log.chain import Chain, Damage
from ledgerd.log.checking import ChainReader
from ledgerd.log.notes import Checkpoint, VerifierKey
from ledgerd_contracts.entries import Opened, PolicySet

SIGNER = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEY = VerifierKey("log", SIGNER.public_key().public_bytes_raw())
CHAIN = Chain()
FIRST, LAST = (CHAIN.write(1, each).data for each in (Opened(str(KEY), 1), PolicySet(5)))
NOTE = Checkpoint("log", 2, CHAIN.tree.root()).sign(SIGNER)


def check(last, note):
    history = ChainReader()
    list(history.read([FIRST, last]))
    return history.check_head(note, KEY).size


@pytest.mark.parametrize(
    ("last", "note", "failed"),
    [
        (LAST.replace(b":5", b": 5"), NOTE, "chain"),
        (LAST.replace(b":5", b':9,"monthly_microusd":5'), NOTE, "chain"),
        (LAST.replace(b":5", b":6"), NOTE, "tree"),
        (LAST, NOTE.replace("\n\n", "\nmore\n\n"), "signature"),
    ],
    ids=["spaced", "a key twice", "the last entry changed", "the note changed"],
)
def test_what_no_later_entry_covers_is_checked_too(last, note, failed):
    assert check(LAST, NOTE) == 2
    with pytest.raises(Damage) as raised:
        check(last, note)
    assert raised.value.check == failed
