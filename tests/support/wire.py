"""Requests to a shared daemon, signed with a laptop's key, without the client's own checks."""

import time

import httpx2
import msgspec

from ledgerd.auth.keys import load_key
from ledgerd.auth.remote import Remote
from ledgerd.auth.request_signatures import signature_headers


class Caller:
    def __init__(self, laptop):
        home = laptop.root / "trialctl"
        remote = msgspec.json.decode((home / "remote.json").read_bytes(), type=Remote)
        self.key, self.context = load_key(home / "id_ed25519"), remote.tls_context()
        self.http = httpx2.Client(base_url=remote.url, verify=self.context, trust_env=False, timeout=60)
        self.health, self.seen_at = self.http.get("/v1/health").json(), time.monotonic()

    def headers(self, method, target, body=b"", age_s=0):
        now_s = self.http.get("/v1/health").json()["signing_time_s"]
        return signature_headers(self.key, method, target, body, self.health["signing_tag"], now_s - age_s)

    def send(self, method, target, body=b"", headers=None):
        headers = self.headers(method, target, body) if headers is None else headers
        return self.http.request(method, target, content=body, headers=headers)
