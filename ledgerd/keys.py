"""Ed25519 private keys in OpenSSH files."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.errors import BadInput


def create_key(path: Path) -> None:
    """The file appears whole or not at all, and the first of two racing processes wins."""
    data = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(data)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def load_key(path: Path, ask_passphrase: Callable[[], str] = str) -> Ed25519PrivateKey:
    try:
        data = path.read_bytes()
        try:
            key = serialization.load_ssh_private_key(data, None)
        except TypeError:
            key = serialization.load_ssh_private_key(data, ask_passphrase().encode())
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise BadInput(
            f"cannot open this key ({error}). It must be an OpenSSH private key, with the right passphrase.",
            file=str(path),
        ) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput("this is not an Ed25519 key. Make one with: ssh-keygen -t ed25519", file=str(path))
    return key
