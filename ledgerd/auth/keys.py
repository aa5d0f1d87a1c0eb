"""Ed25519 private keys in OpenSSH files, and the user's own, with which they sign commands."""

import getpass
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.core.envelope import sign_command, to_base64
from ledgerd.errors import BadInput
from ledgerd.files import flush_to_disk
from ledgerd.home import client_folder, private_folder
from ledgerd_contracts.commands import Command
from ledgerd_contracts.views import SignedCommand

KEY_FILE = "id_ed25519"


def create_key(path: Path) -> None:
    """The file appears whole or not at all, and the first of two racing processes wins."""
    data = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(data)
        draft.flush()
        flush_to_disk(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
    folder = os.open(path.parent, os.O_RDONLY)
    flush_to_disk(folder)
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


def signed(command: Command) -> SignedCommand:
    return SignedCommand(sign_command(command, user_key()), to_base64(user_key().public_key().public_bytes_raw()))


@cache
def user_key() -> Ed25519PrivateKey:
    path = private_folder(client_folder()) / KEY_FILE
    if not path.exists():
        create_key(path)
    return load_key(path, _passphrase)


def _passphrase() -> str:
    if given := os.environ.get("TRIALCTL_PASSPHRASE"):
        return given
    if not sys.stdin.isatty():
        raise BadInput("Your signing key has a passphrase. Run this in a terminal, or set TRIALCTL_PASSPHRASE.")
    return getpass.getpass("Passphrase of your signing key: ")
