"""The hosts that an agent may reach: how they are written, and which of them a list lets through."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

WEB_PORTS = (80, 443)
ANY_PUBLIC = "*"  # In the operator's policy, and for a task's verifier. Never for an agent.
# These count as providers whether or not the operator has configured them.
_VENDORS = (
    *("api.anthropic.com", "api.openai.com", "*.api.openai.com", "chatgpt.com", "openrouter.ai"),
    *("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "*aiplatform*.googleapis.com"),
    *("bedrock-runtime*.amazonaws.com", "*.openai.azure.com", "*.services.ai.azure.com"),
)
_NAME = re.compile(r"(?=.{1,253}\Z)([a-z0-9_-]{1,63}\.)*(?![0-9]+\Z|0x[0-9a-f]*\Z)[a-z0-9_-]{1,63}")
_WEB_SCHEME = re.compile(r"(\w+\+)?(https?|wss?)|")
_NAT64 = ip_network("64:ff9b::/96")


class Host(NamedTuple):
    name: str  # In lower case and ASCII. In a list, it may begin with `*.`
    port: int | None = None  # None: both of the web's.

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return name if self.port is None else f"{name}:{self.port}"

    @property
    def as_listed(self) -> str:
        return str(Host(self.name) if self.port in WEB_PORTS else self)

    @property
    def ports(self) -> set[int]:
        return set(WEB_PORTS) if self.port is None else {self.port}

    @property
    def address(self) -> Address | None:
        """Where the name alone says what it is."""
        if self.name == "localhost" or self.name.endswith(".localhost"):
            return IPv4Address("127.0.0.1")
        with suppress(ValueError):
            return plain_address(self.name)
        return None

    def covers(self, other: "Host") -> bool:
        is_below = self.name.startswith("*.") and other.name.endswith(self.name[1:])
        return (is_below or self.name == other.name) and other.ports <= self.ports


def plain_address(text: str) -> Address:
    """An IPv4 address that is wrapped in an IPv6 one leads to the same place. Raises ValueError."""
    address = ip_address(text)
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or is_site_local)


def is_loopback(address: Address) -> bool:
    return address.is_loopback or address.is_unspecified


def parse_host(written: str) -> Host:
    """A name, an address or a URL. Raises ValueError with the cause, which never quotes a password."""
    text = written.strip()
    with suppress(ValueError):
        return Host(str(ip_address(text)))
    scheme, _, rest = text.partition("://") if "://" in text else ("", "", text)
    if not _WEB_SCHEME.fullmatch(scheme.lower()) or text.startswith("git@"):
        raise ValueError("only HTTP and HTTPS pass the proxy. Write the host's name, and use its https:// address")
    if "@" in re.split(r"[/?#]", rest)[0]:
        raise ValueError("an entry holds a user or password, which would be stored with the plan. Write only the host")
    shown = f"`{re.split(r'[?#]', text)[0][:100]}`"
    if re.search(r"[\s,;]", text):
        raise ValueError(f'{shown} is not one host. Write each by itself: ["a.example.org", "b.example.org"]')
    if re.fullmatch(r"[0-9a-f.:]+/[0-9]{1,3}", text) and re.search(r"[.:][0-9]*/", text):
        raise ValueError(f"{shown} is a range of addresses. Name each host")
    try:
        url = urlsplit(f"//{rest}")
        name, port = (url.hostname or "").removesuffix("."), url.port
    except ValueError:
        raise ValueError(f"{shown} is not a host, with a port from 1 to 65535 if any") from None
    if port == 0:
        raise ValueError(f"{shown} needs a port from 1 to 65535")
    return Host(_checked_name(name, shown), port)


def _checked_name(name: str, shown: str) -> str:
    with suppress(ValueError):
        return str(ip_address(name))
    domain = name.removeprefix("*").removeprefix(".") if name.startswith(("*.", ".")) else name
    if "*" in domain or (domain != name and "." not in domain):
        raise ValueError(f"{shown} is no pattern that a list takes. `*` stands only before a domain: *.example.org")
    try:
        in_ascii = domain.encode("idna").decode()
    except UnicodeError:
        in_ascii = ""
    if not _NAME.fullmatch(in_ascii):
        raise ValueError(f"{shown} is not the name of a host, such as packages.example.org")
    return in_ascii if domain == name else f"*.{in_ascii}"


def parse_policy(written: Iterable[str]) -> tuple[Host, ...]:
    """Raises ValueError."""
    return tuple(Host(ANY_PUBLIC) if each.strip() == ANY_PUBLIC else parse_host(each) for each in written)


@dataclass(frozen=True)
class Allowlist:
    hosts: Sequence[Host]
    policy: Sequence[Host] = (Host(ANY_PUBLIC),)
    providers: Sequence[Host] = ()
    listed_where: str = "under `network` in study.toml"

    def refusal(self, host: Host) -> str | None:
        """Why it may not be reached, as far as its name shows."""
        if self._is_provider(host) or (host.address and self._is_provider_at(host, host.address)):
            return "it is a model provider, which agents reach only through the gateway"
        if not any(each.name == ANY_PUBLIC or each.covers(host) for each in self.hosts):
            return f"it is not {self.listed_where}"
        if not any(each.name == ANY_PUBLIC or each.covers(host) for each in self.policy):
            allowed = ", ".join(map(str, self.policy)) or "no host"
            return f"the operator's policy does not allow it. `network` under [policy] in ledgerd.toml has {allowed}"
        return self.refusal_at(host, host.address) if host.address else None

    def refusal_at(self, host: Host, address: Address) -> str | None:
        """Why it may not be reached at an address that its name leads to."""
        if self._is_provider_at(host, address):
            return "it leads to a model provider, which agents reach only through the gateway"
        # Whoever owns a domain can point its names anywhere, so a pattern does not count as naming one.
        if is_public(address) or any(each.name == host.name and each.covers(host) for each in self.policy):
            return None
        wanted = ", ".join(f'"{each}"' for each in (*self.policy, host.as_listed))
        return (
            "it is on the daemon's own machine or private network, which only the operator can allow. "
            f"Under [policy] in ledgerd.toml: network = [{wanted}]"
        )

    def _is_provider(self, host: Host) -> bool:
        is_configured = any(each.name == host.name and each.ports & host.ports for each in self.providers)
        return is_configured or any(fnmatchcase(host.name, each) for each in _VENDORS)

    def _is_provider_at(self, host: Host, address: Address) -> bool:
        known = [each.address for each in self.providers if each.address and each.ports & host.ports]
        return address in known or (is_loopback(address) and any(map(is_loopback, known)))
