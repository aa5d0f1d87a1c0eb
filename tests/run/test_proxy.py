"""The allowlist's rules, and its proxy over real sockets. The test looks every name up, and answers with loopback."""

import asyncio
import http.client
import socket
import ssl
import threading
from contextlib import closing, contextmanager

import pytest

from ledgerd.allowlist import Allowlist, Host, parse_host, parse_policy, plain_address
from ledgerd.environments.outbound import Outbound
from ledgerd.environments.proxy import MAX_CONTACTS, Proxy
from ledgerd.plans.network import network_warnings
from ledgerd_contracts.cases import Case, Checkout
from ledgerd_contracts.plans import ArmDesign
from tests.support.websites import Files, certificate, website


def listing(hosts, policy=("*",), providers=()):
    return Allowlist([*map(parse_host, hosts)], parse_policy(policy), [*map(parse_host, providers)])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (" Index.Example.ORG. ", "index.example.org"),
        ("https://example.org/simple/?a=1", "example.org"),
        ("git+https://example.org:8443/a.git", "example.org:8443"),
        (".example.org", "*.example.org"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("2001:db8::1", "[2001:db8::1]"),
    ],
)
def test_a_host_may_be_written_as_people_paste_it(written, meant):
    assert str(parse_host(written)) == meant


@pytest.mark.parametrize(
    "written",
    [
        "",
        "*",
        "*.org",
        "a*.example.org",
        "a.example, b.example",
        "192.0.2.0/24",
        "git@example.org:a.git",
        "a.example:0",
        "ssh://example.org",
        "a.example:99999",
        "2130706433",
        "0x7f.1",
        "a..example",
    ],
)
def test_what_is_no_host_is_refused(written):
    with pytest.raises(ValueError, match=r"host|port|pattern"):
        parse_host(written)


def test_a_list_covers_its_names_and_ports_only():
    allowlist = listing(["example.org", "*.example.net", "other.example:8443", "*.openai.com"])
    asked = ["example.org:443", "example.org:80", "a.b.example.net:443", "other.example:8443"]
    asked += ["example.org:22", "a.example.org:443", "example.net:443", "badexample.net:443", "api.openai.com:443"]
    assert [allowlist.refusal(parse_host(each)) is None for each in asked] == [True] * 4 + [False] * 5


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "100.100.100.200",
        "169.254.169.254",
        "224.0.0.1",
        "::1",
        "fd00:ec2::254",
        "fe80::1",
        "::ffff:10.1.2.3",
        "64:ff9b::a9fe:a9fe",
        "2002:a01:203::",
    ],
)
def test_only_the_operator_can_allow_an_address_that_is_not_public(address):
    """The rule alone: no socket is opened."""
    host, at = Host("a.example.org", 443), plain_address(address)
    assert "only the operator" in listing(["a.example.org"]).refusal_at(host, at)
    assert "only the operator" in listing(["a.example.org"], ["*.example.org"]).refusal_at(host, at)
    assert listing(["a.example.org"], ["a.example.org"]).refusal_at(host, at) is None


def test_cases_from_a_history_are_warned_of_an_index_or_a_forge():
    def warnings(host, checkout):
        return network_warnings(
            [ArmDesign("a", "claude", "1", 1, 1, network=(host,))], [Case("c", {}, checkout=checkout)]
        )

    mined = Checkout(*["0" * 40] * 2)
    for host in ("packages.example.org", "*.github.com", "git.example.org"):
        assert host in warnings(host, mined)[0]
    assert warnings("mcp.example.org", mined) == warnings("packages.example.org", None) == []


@pytest.fixture(autouse=True)
def no_proxy_of_the_machine(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@contextmanager
def proxying(allowlist):
    async def to_loopback(name):
        return ["127.0.0.1"]

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    proxy = Proxy(Outbound(allowlist, to_loopback), asyncio.Protocol)
    server = asyncio.run_coroutine_threadsafe(loop.create_server(proxy.protocol, "127.0.0.1", 0), loop).result()
    proxy.address = server.sockets[0].getsockname()
    try:
        yield proxy
    finally:
        loop.call_soon_threadsafe(server.close)
        asyncio.run_coroutine_threadsafe(proxy.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


def fetch(proxy, host, method="GET", **more):
    with closing(http.client.HTTPConnection(*proxy.address)) as connection:
        connection.request(method, f"http://{host}/", **more)
        answer = connection.getresponse()
        return answer.status, answer.read()


def outcomes(proxy):
    return [(each.host, each.outcome) for each in proxy.contacts]


def test_a_listed_name_does_not_lead_to_a_private_address_or_a_provider(tmp_path):
    with website(tmp_path) as private:
        host = f"inside.example:{private.port}"
        with proxying(listing([host])) as proxy:
            assert fetch(proxy, host)[0] == 403
            assert outcomes(proxy) == [(host, "refused")]
        with proxying(listing([host], [host], [private.url])) as proxy:
            assert b"only through the gateway" in fetch(proxy, host)[1]
        assert not private.seen
        with proxying(listing([host], [host])) as proxy:
            assert fetch(proxy, host, headers={"Host": "other.example"})[0] == 200
        assert private.seen[0][2]["Host"] == host


def test_a_tunnel_to_a_listed_host_cannot_ask_for_another_site(tmp_path):
    cert = certificate(tmp_path / "tls", "listed.example")
    with website(tmp_path, cert) as shared:
        host = f"listed.example:{shared.port}"

        def handshake(name):
            with socket.create_connection(proxy.address) as tunnel:
                tunnel.sendall(f"CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
                assert b" 200 " in tunnel.recv(100)
                ssl.create_default_context(cafile=cert).wrap_socket(tunnel, server_hostname=name).close()

        with proxying(listing([host], [host])) as proxy:
            handshake("listed.example")
            with pytest.raises((ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError)):
                handshake("other.example")
            assert outcomes(proxy) == [(host, "reached"), (f"other.example:{shared.port}", "refused")]


class Echo(Files):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))


def test_the_daemons_own_proxy_is_used_and_its_login_stays_with_the_daemon(tmp_path, monkeypatch):
    with website(tmp_path, handler=Echo) as upstream:
        monkeypatch.setenv("http_proxy", f"http://me:hunter2@127.0.0.1:{upstream.port}")
        with proxying(listing(["listed.example"], ["listed.example"])) as proxy:
            assert fetch(proxy, "listed.example", "POST", body=bytes(5_000_000)) == (200, bytes(5_000_000))
            assert "hunter2" not in str(proxy.variables())
    ((_, path, headers),) = upstream.seen
    assert (path, headers["Proxy-Authorization"]) == ("http://listed.example/", "Basic bWU6aHVudGVyMg==")


def test_a_host_that_is_down_is_told_from_one_that_is_refused_and_the_record_is_bounded():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        host = f"down.example:{silent.getsockname()[1]}"
        with proxying(listing([host], [host])) as proxy:
            assert fetch(proxy, host)[0] == 502
            for number in range(MAX_CONTACTS + 9):
                assert fetch(proxy, host.replace("down", f"n{number}"))[0] == 403
    assert outcomes(proxy)[0] == (host, "failed")
    assert (len(proxy.contacts), proxy.contacts[-1].count) == (MAX_CONTACTS + 1, 10)
