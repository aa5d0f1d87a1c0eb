"""The leaves of a parsed script."""

from dataclasses import dataclass

from tree_sitter import Node


@dataclass(frozen=True, slots=True)
class Literal:
    text: str
    quoted: bool


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    quoted: bool


@dataclass(frozen=True, slots=True)
class Substitution:
    script: "Script"
    quoted: bool
    is_process: bool = False


@dataclass(frozen=True, slots=True)
class Computation:
    """Arithmetic, an array or a `${...}` with an operator: only the substitutions inside it are followed."""

    parts: "Word"
    quoted: bool
    is_arithmetic: bool = False


Part = Literal | Parameter | Substitution | Computation
Word = tuple[Part, ...]


@dataclass(slots=True)
class Redirection:
    descriptor: str
    operator: str
    # For a here-document this becomes the body, once the end of the line is reached.
    target: Word


@dataclass(frozen=True, slots=True)
class Condition:
    """`[[ ... ]]` or `(( ... ))`."""

    parts: Word


Token = Word | Redirection | Condition


@dataclass(frozen=True, slots=True)
class Script:
    root: Node
    tokens: dict[bytes | None, Token]
    # The redirections of each compound command, by the offset at which it ends.
    redirections: dict[int, list[Redirection]]
