"""The user's proxy and package-index settings, which a set-up gets and nothing else does."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_VARIABLE = re.compile(
    r"(https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|NPM_TOKEN"
    r"|GO(PROXY|PRIVATE|SUMDB|NOPROXY|NOSUMDB|INSECURE|FLAGS)"
    r"|(PIP|UV|POETRY|PDM|NPM_CONFIG|YARN|COREPACK|CARGO|BUNDLE)_.*"
    r"(INDEX|FIND_LINKS|REGISTR|MIRROR|PROXY|CERT|CAFILE|CAINFO|SSL|TLS|HOST|TIMEOUT|RETRIES|CONSTRAINT|AUTH|BASIC"
    r"|INTEGRITY|VERSION_CHECK|CONFIG_FILE|USERCONFIG).*",
    re.I,
)
_SYSTEM_FILES = (
    *("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml"),
    *("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"),
)
_HOME_FILES = (
    *(".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".npmrc", ".yarnrc", ".yarnrc.yml"),
    *(".config/go/env", ".cargo/config.toml", ".m2/settings.xml"),
)
# Only these settings' paths are shown to a set-up: others, such as npm's prefix, may be the user's whole home.
_NAMES_PATHS = re.compile(r"index|find.links|registry|goproxy|cert|cafile|cainfo|ca_bundle|constraint|config", re.I)
_PATH = re.compile(r"""(?:(?<=file://)|(?<![^\s="',]))/[^\s"',|]+""")
_SETTING = re.compile(r"^([\w.-]+)[ \t]*[=:](.*(?:\n[ \t]+.*)*)", re.M)
_PLACES_TO_WRITE = re.compile(rb"^(prefix|cache|cache-dir|target|user|GOPATH|GOMODCACHE|GOCACHE|GOBIN) *=.*$", re.M)
_SECRET_NAME = re.compile("TOKEN|PASSWORD|AUTH", re.I)
_SECRET_SETTING = re.compile(r"""(?:token|password|_auth)\W{1,4}([^\s"'<]+)""", re.I)
_TOKEN = re.compile(r"[\w-]{16,}")  # Some indexes take one in the address's path.
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s@]+(?=@)")


@dataclass(frozen=True)
class PackageSettings:
    variables: dict[str, str]
    home_files: dict[str, bytes]
    paths: list[str]  # Further settings, certificates and local indexes, to be shown read-only.
    secrets: list[str]

    def without_secrets(self, text: str) -> str:
        """A set-up's output is stored and exported."""
        for secret in self.secrets:
            text = text.replace(secret, "[removed]")
        return _PASSWORD_IN_URL.sub("[removed]", text)


def package_variables() -> dict[str, str]:
    return {name: value for name, value in sorted(os.environ.items()) if _VARIABLE.fullmatch(name)}


def package_settings(key_variables: Collection[str | None], holds_key: Callable[[bytes], bool]) -> PackageSettings:
    variables = {
        name: value
        for name, value in package_variables().items()
        if name not in key_variables and not holds_key(os.fsencode(value))
    }
    named = [value for name, value in variables.items() if name.upper().endswith(("CONFIG_FILE", "USERCONFIG"))]
    texts = {}
    for name in (*_HOME_FILES, *_SYSTEM_FILES, *named):
        with suppress(OSError):
            if not holds_key(data := (Path.home() / name).read_bytes()):
                texts[name] = data
    settings = [*variables.items()]
    settings += [each for data in texts.values() for each in _SETTING.findall(data.decode(errors="replace"))]
    paths = [path for name, value in settings if _NAMES_PATHS.search(name) for path in _PATH.findall(value)]
    # A local index links to files beside it.
    paths = [re.sub(r"(?<=.)/simple/?$", "", path) for path in paths]
    paths = [path for path in paths if not Path.home().is_relative_to(path) and path != "/dev/null"]
    secrets = [value for name, value in variables.items() if _SECRET_NAME.search(name)]
    for text in (*variables.values(), *(data.decode(errors="replace") for data in texts.values())):
        secrets += _SECRET_SETTING.findall(text)
        secrets += (token for url in re.findall(r"https?://[^/\s]+(/\S+)", text) for token in _TOKEN.findall(url))
    return PackageSettings(
        variables,
        {name: _PLACES_TO_WRITE.sub(b"", data) for name, data in texts.items() if name in _HOME_FILES},
        [*(name for name in texts if name in _SYSTEM_FILES), *paths],
        [each for each in secrets if len(each) >= 8],
    )
