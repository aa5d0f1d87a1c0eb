"""The variables and functions that a command defines for itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tree_sitter import Node

from .limits import VARIABLES_MAX
from .syntax.tokens import Script
from .values import ANYTHING, NAME, NAMES

_INHERITED = {
    **dict.fromkeys(("HOME", "PWD", "OLDPWD", "TMPDIR"), f"/{NAME}"),
    **dict.fromkeys(("USER", "RANDOM", "$", "?", "#"), NAME),
}
_POSITIONAL = "123456789"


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
