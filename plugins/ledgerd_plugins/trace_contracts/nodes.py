"""A value in a document together with its place, read as one type or refused."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from ledgerd_plugins.trace_contracts.errors import ContractError, path_of
from ledgerd_plugins.trace_contracts.values import JSON_TYPES, compact_json, is_number, type_name

Read = TypeVar("Read")
Word = TypeVar("Word", bound=str)

SUGGESTION_EDITS_MAX = 2


@dataclass(frozen=True)
class Node:
    value: object
    steps: tuple[str | int, ...] = ()

    @property
    def path(self) -> str:
        return path_of(self.steps)

    def refuse(self, message: str) -> NoReturn:
        raise ContractError(message, self.path)

    def refuse_type(self, wanted: str) -> NoReturn:
        self.refuse(f"expected {wanted}, got {type_name(self.value)}")

    def entries(self) -> dict[str, "Node"]:
        """An object whose keys the author chooses."""
        if not isinstance(self.value, Mapping):
            self.refuse_type("an object")
        if not all(isinstance(key, str) for key in self.value):
            self.refuse("keys must be strings")
        return {key: Node(item, (*self.steps, key)) for key, item in self.value.items()}

    def fields(self, required: Collection[str] = (), optional: Collection[str] = ()) -> "Fields":
        """An object whose keys the language fixes."""
        found, known = self.entries(), [*required, *optional]
        for key, node in found.items():
            if key not in known:
                node.refuse(f"unknown key; {_advice(key, known)}")
        for key in required:
            if key not in found:
                raise ContractError("this key is required", path_of((*self.steps, key)))
        return Fields(found)

    def variant(self, tag: str, keys_by_word: Mapping[str, tuple[Collection[str], Collection[str]]]) -> "Fields":
        """An object whose `tag` key decides its other keys, given as (required, optional)."""
        found = self.entries()
        if tag not in found:
            # A misspelt tag is better reported as an unknown key with a suggestion, so allow all the others.
            others = dict.fromkeys(key for groups in keys_by_word.values() for group in groups for key in group)
            return self.fields([tag], others)
        required, optional = keys_by_word[found[tag].word(keys_by_word)]
        return self.fields([tag, *required], optional)

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list | tuple):
            self.refuse_type("a list")
        if not self.value:
            self.refuse("the list must not be empty")
        return [Node(item, (*self.steps, index)) for index, item in enumerate(self.value)]

    def string(self) -> str:
        if not isinstance(self.value, str):
            self.refuse_type("a string")
        return self.value

    def text(self) -> str:
        if not self.string().strip():
            self.refuse("must not be blank")
        return self.string()

    def names(self) -> tuple[str, ...]:
        seen: dict[str, None] = {}
        for item in self.items():
            if item.text() in seen:
                item.refuse(f"{compact_json(item.value)} is listed twice")
            seen[item.text()] = None
        return tuple(seen)

    def word(self, words: Collection[Word]) -> Word:
        given = self.string()
        found = next((word for word in words if word == given), None)
        if found is None:
            self.refuse(f"unknown word {compact_json(given)}; {_advice(given, words)}")
        return found

    def boolean(self) -> bool:
        if not isinstance(self.value, bool):
            self.refuse_type("true or false")
        return self.value

    def number(self) -> float:
        if not is_number(self.value):
            self.refuse_type("a number")
        return self.value

    def count(self) -> int:
        number = self.number()
        if number < 0 or number != int(number):
            self.refuse(f"expected a whole number of zero or more, got {number}")
        return int(number)

    def literal(self) -> object:
        """Any JSON value, copied so that changing the document later cannot change the contract."""
        name = type_name(self.value)
        if name not in JSON_TYPES:
            self.refuse_type("a JSON value")
        if name == "object":
            return {key: node.literal() for key, node in self.entries().items()}
        if name == "array":
            return [node.literal() for node in self.items()] if self.value else []
        return self.value


class Fields(dict[str, Node]):
    def read(self, key: str, reader: Callable[[Node], Read]) -> Read | None:
        return reader(self[key]) if key in self else None

    def word(self, key: str, words: Collection[Word], default: Word) -> Word:
        return self[key].word(words) if key in self else default


def _advice(given: str, known: Collection[str]) -> str:
    edits = {
        word: _edit_distance(given.lower(), word.lower())
        for word in known
        if abs(len(word) - len(given)) <= SUGGESTION_EDITS_MAX
    }
    nearest = min(edits, key=edits.__getitem__, default=None)
    if nearest is not None and edits[nearest] <= SUGGESTION_EDITS_MAX:
        return f'did you mean "{nearest}"?'
    return f"expected one of {', '.join(known)}"


def _edit_distance(left: str, right: str) -> int:
    above = list(range(len(right) + 1))
    for row_number, letter in enumerate(left, 1):
        row = [row_number]
        for column, other in enumerate(right):
            row.append(min(row[column] + 1, above[column + 1] + 1, above[column] + (letter != other)))
        above = row
    return above[-1]
