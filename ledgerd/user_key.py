"""The key with which a person signs commands. It is made on first use."""

import getpass
import os
import sys
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledgerd.core.envelope import sign_command, to_base64
from ledgerd.errors import BadInput
from ledgerd.home import client_folder, private_folder
from ledgerd.keys import create_key, load_key
from ledgerd_contracts.commands import Command
from ledgerd_contracts.views import SignedCommand

KEY_FILE = "id_ed25519"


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
