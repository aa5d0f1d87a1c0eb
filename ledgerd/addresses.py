"""HOST:PORT, as an operator writes it."""

import re

from ledgerd.errors import BadInput


def host_and_port(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.+?)\]?:([0-9]{1,5})", address)
    if match is None or int(match[2]) > 65535:
        raise BadInput(f"`{address}` is not HOST:PORT, such as 0.0.0.0:7443.")
    return match[1], int(match[2])
