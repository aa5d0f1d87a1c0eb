"""What the operator's configuration lets any allowlist through to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ledgerd.allowlist import ANY_PUBLIC, Allowlist, Host, parse_host, parse_policy
from ledgerd.config import Config


def allowlist_under(config: Config, hosts: Sequence[Host]) -> Allowlist:
    policy = parse_policy([ANY_PUBLIC] if config.policy.network is None else config.policy.network)
    return Allowlist(hosts, policy, list(_provider_hosts(config)))


def _provider_hosts(config: Config) -> Iterator[Host]:
    for provider in config.providers.values():
        with suppress(ValueError):  # No list can have such a name either.
            yield parse_host(provider.base_url)
