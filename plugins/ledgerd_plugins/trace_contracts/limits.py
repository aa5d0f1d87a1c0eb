"""The bounds on a document. Everything that recurses over one relies on them."""

from collections.abc import Mapping

from ledgerd_plugins.trace_contracts.errors import ContractError, path_of

CHARACTERS_MAX = 1_000_000
VALUES_MAX = 50_000
DEPTH_MAX = 64
RULES_MAX = 1_000

TOO_DEEP = f"a contract nests at most {DEPTH_MAX} levels deep"
TOO_LONG = f"a contract holds at most {CHARACTERS_MAX:,} characters"


def require_within_limits(document: object) -> None:
    """Also stops at a Python value that contains itself, which is infinitely deep."""
    values = characters = 0

    def visit(value: object, steps: tuple[object, ...]) -> None:
        nonlocal values, characters
        values += 1
        characters += sum(len(text) for text in (value, *steps[-1:]) if isinstance(text, str))
        if values > VALUES_MAX:
            raise ContractError(f"a contract holds at most {VALUES_MAX:,} values")
        if characters > CHARACTERS_MAX:
            raise ContractError(TOO_LONG)
        if not isinstance(value, Mapping | list | tuple):
            return
        if len(steps) >= DEPTH_MAX:
            raise ContractError(TOO_DEEP, path_of(steps))
        for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            visit(item, (*steps, step))

    visit(document, ())
