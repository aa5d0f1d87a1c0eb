"""The variables and functions that a command defines, and the assignments that change what a program does."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tree_sitter import Node

from .findings import ANYTHING, HARMLESS, NAME, NAMES, UNKNOWN, UNSEEN, VARIABLES_MAX, Findings, vocabulary
from .syntax.words import Script

_INHERITED = {
    **dict.fromkeys(("HOME", "PWD", "OLDPWD", "TMPDIR"), f"/{NAME}"),
    **dict.fromkeys(("USER", "RANDOM", "$", "?", "#"), NAME),
}
_POSITIONAL = "123456789"

_NAMES_CODE = re.compile(
    r"BASH_ENV|BASH_FUNC_.*|BASH_CMDS|BASH_ALIASES|ENV|ZDOTDIR|PROMPT_COMMAND|PS[0-4]|LD_PRELOAD|LD_AUDIT|DYLD_INSERT_.*"
    r"|\w*PAGER|\w*EDITOR|VISUAL|BROWSER|\w*ASKPASS|LESSOPEN|LESSCLOSE|TAR_OPTIONS|RIPGREP_CONFIG_PATH"
    r"|GIT_EXTERNAL_DIFF|GIT_SSH|GIT_SSH_COMMAND|GIT_PROXY_COMMAND|GIT_EXEC_PATH|GIT_CONFIG\w*"
)
_STEERS_PROGRAMS = re.compile(
    r"PATH|path|HOME|IFS|SHELL|SHELLOPTS|BASHOPTS|POSIXLY_CORRECT|XDG_CONFIG_HOME|(?:DY)?LD_\w+|GCONV_PATH|GIT_TRACE\w*"
    r"|LESS\w*|MAN(?:OPT|ROFFOPT)|GZIP|BZIP2?|XZ_\w+|(?:UN)?ZIP(?:OPT)?|AWK\w*PATH|GAWK_\w+|CURL_HOME|\w*WGETRC"
    r"|SSLKEYLOGFILE|NODE_OPTIONS|PYTHON(?:PATH|HOME|STARTUP)|PERL5\w+|RUBYOPT|\w*JAVA_\w*OPTIONS"
)
INERT_PROGRAMS = vocabulary("cat less more true false : /bin/cat /usr/bin/cat /dev/null") | {""}
# Bash evaluates subscripts in a string used as a number or a variable name, as in x='a[$(rm f)]'; echo $((x)).
_SUBSCRIPT_WITH_CODE = re.compile(r"\w\[[^\[\]]*?(?:\$\(|`)")


@dataclass(frozen=True, slots=True, eq=False)
class _Binding:
    """Compared by identity, so that assigning an equal value still counts as a change."""

    value: str
    items: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Function:
    body: Node
    script: Script
    is_conditional: bool


class Scope:
    def __init__(self) -> None:
        self._bindings = {name: _Binding(value) for name, value in _INHERITED.items()}
        self._untracked: set[str] = set()
        self._open_branches = 0
        self.functions: dict[str, Function] = {}

    @property
    def is_conditional(self) -> bool:
        return self._open_branches > 0

    @property
    def known_count(self) -> int:
        return len(self._bindings)

    def value(self, name: str) -> str:
        binding = self._bindings.get(name)
        return binding.value if binding else ANYTHING

    def bind(self, name: str, value: str) -> None:
        self.forget(name)
        if len(self._bindings) < VARIABLES_MAX and name not in self._untracked and name != "_":
            self._bindings[name] = _Binding(value)

    def bind_arguments(self, arguments: Sequence[str]) -> None:
        self.forget_arguments()
        self._bindings["@"] = _Binding(ANYTHING, tuple(arguments))
        for position, argument in zip(_POSITIONAL, arguments, strict=False):
            if ANYTHING in argument or NAMES in argument:
                # It may be several words or none, so later positions are not known.
                break
            self.bind(position, argument)

    def arguments(self) -> tuple[str, ...] | None:
        binding = self._bindings.get("@")
        return binding.items if binding else None

    def forget_arguments(self) -> None:
        self.forget("@", *_POSITIONAL)

    def forget(self, *names: str) -> None:
        for name in names:
            self._bindings.pop(name, None)

    def stop_tracking(self, name: str) -> None:
        self.forget(name)
        self._untracked.add(name)

    def for_child_shell(self) -> "Scope":
        child = Scope()
        child.forget(*(name for name, value in _INHERITED.items() if self.value(name) != value))
        return child

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Code that may not run, or runs in a subshell. Whatever it assigns is not known afterwards."""
        before = dict(self._bindings)
        self._open_branches += 1
        try:
            yield
        finally:
            self._open_branches -= 1
            self._bindings = {name: each for name, each in self._bindings.items() if before.get(name) is each}


def judge_assignment(name: str, value: str) -> Findings:
    if _NAMES_CODE.fullmatch(name):
        return UNSEEN.when(value not in INERT_PROGRAMS and name != "GIT_CONFIG_NOSYSTEM")
    if name == "IFS" and not value.strip():
        return HARMLESS
    return UNKNOWN.when(_STEERS_PROGRAMS.fullmatch(name)) + judge_subscripts(value)


def judge_subscripts(*values: str) -> Findings:
    return UNSEEN.when(any(_SUBSCRIPT_WITH_CODE.search(value) for value in values))
