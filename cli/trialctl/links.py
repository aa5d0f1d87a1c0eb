"""Hands a one-time link to the user's browser."""

import sys
import webbrowser

from ledgerd.reporting.phrases import count
from ledgerd.terminal import tell
from ledgerd_contracts.views import Link
from trialctl import output


def offer(link: Link, browser: bool, json: bool) -> None:
    output.result(json, link, lambda _: link.url)
    lasts = count(link.valid_s // 3600, "hour") if link.valid_s >= 3600 else f"{link.valid_s // 60} minutes"
    tell(f"The link works once, within {lasts}.")
    if link.certificate_sha256:
        tell(f"A browser will warn of the daemon's own certificate. Its SHA-256 must be {link.certificate_sha256}.")
    if browser and not json and sys.stdout.isatty():
        webbrowser.open(link.url)
