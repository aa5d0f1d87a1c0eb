"""Bounds on the work for one command. They count work, not time, so an answer never depends on load."""

from collections.abc import Iterator
from contextlib import contextmanager

COMMAND_CHARACTERS_MAX = 1_000_000
EXPANDED_CHARACTERS_MAX = 4_000_000
OUTLINE_TOKENS_MAX = 5_000
STEPS_MAX = 100_000
DEPTH_MAX = 64
VARIABLES_MAX = 128
UNROLLED_ITEMS_MAX = 32


class UnreadableError(Exception):
    """The text is not bash, or is past a limit."""


class Budget:
    def __init__(self) -> None:
        self._steps = 0
        self._characters = 0
        self._depth = 0

    def spend(self, *, steps: int = 1, characters: int = 0) -> None:
        self._steps += steps
        self._characters += characters
        if self._steps > STEPS_MAX or self._characters > EXPANDED_CHARACTERS_MAX:
            raise UnreadableError("the command takes too much work")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self.spend()
        if self._depth >= DEPTH_MAX:
            raise UnreadableError("the command is nested too deeply")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
