"""Writing documents in Python. Each method returns a new builder, so a shared start can be extended in two ways."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

from ledgerd_plugins.trace_contracts.errors import ContractError, path_of
from ledgerd_plugins.trace_contracts.predicates import Custom, SpanTest
from ledgerd_plugins.trace_contracts.spans import Missing

Text = str | Mapping[str, object]
Where = Mapping[str, object] | SpanTest


def one_of(*choices: str) -> dict[str, object]:
    return {"oneOf": list(choices)}


def regex(pattern: str, flags: str = "") -> dict[str, object]:
    return {"$regex": pattern, "flags": flags}


def custom(test: SpanTest, name: str | None = None) -> dict[str, object]:
    """A predicate that calls `test` with each span's dict. A bare function works too, under its own name."""
    return {"custom": Custom(name or getattr(test, "__name__", type(test).__name__), test)}


def where(
    *,
    kind: str | None = None,
    name: Text | None = None,
    tool: Text | None = None,
    model: Text | None = None,
    action: Text | None = None,
    attr: Mapping[str, object] | None = None,
    not_: Where | None = None,
    test: SpanTest | None = None,
) -> dict[str, object]:
    """A predicate. `test` is a custom one, asked only about spans that fit the other keys."""
    predicate = _given(kind=kind, name=name, tool=tool, model=model, action=action, attr=attr)
    if not_ is not None:
        predicate["not"] = _predicate(not_)
    return predicate if test is None else predicate | custom(test)


class RulesBuilder:
    """A rule set on its own, for `ContractBuilder.alternative`."""

    def __init__(self) -> None:
        self._document: dict[str, Any] = {}

    def document(self) -> dict[str, Any]:
        """The document so far, unchecked. It is plain JSON unless it has a custom predicate."""
        return copy.deepcopy(self._document)

    def run(
        self,
        *,
        require_completed: bool | None = None,
        allowed_statuses: Iterable[str] | None = None,
        max_duration_ms: float | None = None,
        label: str | None = None,
    ) -> Self:
        """The `run` section or, with a label, a `run` rule."""
        statuses = None if allowed_statuses is None else list(allowed_statuses)
        checks = _given(requireCompleted=require_completed, allowedStatuses=statuses, maxDurationMs=max_duration_ms)
        return self._set(["run"], checks) if label is None else self._rule("run", label, **checks)

    def require(self, *tools: str) -> Self:
        return self._extend(["tools", "required"], tools)

    def forbid(self, *tools: str) -> Self:
        return self._extend(["tools", "forbidden"], tools)

    def allow(self, *tools: str) -> Self:
        return self._extend(["tools", "allowed"], tools)

    def max_tool_calls(self, count: int, *, tool: str | None = None) -> Self:
        return self._set(["tools", "maxCalls"] if tool is None else ["tools", "maxCallsPerTool", tool], count)

    def require_order(self, *tools: str, mode: str | None = None) -> Self:
        ordered = self._set(["tools", "requiredOrder"], list(tools))
        return ordered if mode is None else ordered._set(["tools", "orderMode"], mode)

    def tool_argument(
        self,
        tool: str,
        pointer: str,
        *,
        exists: bool | None = None,
        equals: object = Missing.VALUE,
        one_of: Iterable[object] | None = None,
        type: str | None = None,
        occurrence: str | None = None,
    ) -> Self:
        entry = _given(tool=tool, pointer=pointer, occurrence=occurrence) | _checks(exists, equals, one_of, type)
        return self._extend(["tools", "arguments"], [entry])

    def max_llm_calls(self, count: int) -> Self:
        return self._set(["llm", "maxCalls"], count)

    def max_total_tokens(self, count: int) -> Self:
        return self._set(["llm", "maxTotalTokens"], count)

    def allow_models(self, *models: str) -> Self:
        return self._extend(["llm", "allowedModels"], models)

    def always(self, label: str, p: Where) -> Self:
        return self._rule("always", label, p=_predicate(p))

    def never(self, label: str, p: Where) -> Self:
        return self._rule("never", label, p=_predicate(p))

    def eventually(self, label: str, p: Where) -> Self:
        return self._rule("eventually", label, p=_predicate(p))

    def precedes(self, label: str, a: Where, b: Where, *, order: str | None = None) -> Self:
        return self._rule("precedes", label, a=_predicate(a), b=_predicate(b), order=order)

    def never_unless(self, label: str, p: Where, prior: Where, *, order: str | None = None) -> Self:
        return self._rule("neverUnless", label, p=_predicate(p), prior=_predicate(prior), order=order)

    def at_most(self, label: str, p: Where, count: int) -> Self:
        return self._rule("atMost", label, p=_predicate(p), max=count)

    def tokens_at_most(self, label: str, p: Where, count: int) -> Self:
        return self._rule("tokensAtMost", label, p=_predicate(p), max=count)

    def argument(
        self,
        label: str,
        p: Where,
        pointer: str,
        *,
        exists: bool | None = None,
        equals: object = Missing.VALUE,
        one_of: Iterable[object] | None = None,
        type: str | None = None,
        occurrence: str | None = None,
    ) -> Self:
        checks = _checks(exists, equals, one_of, type)
        if len(checks) != 1 or checks.get("exists", True) is not True:
            path = path_of(["rules", len(self._document.get("rules", [])), "check"])
            raise ContractError("give exactly one of exists=True, equals, one_of, type", path)
        operator, operand = checks.popitem()
        operand_key = {"equals": "value", "oneOf": "values", "type": "type"}.get(operator)
        check = {"op": operator} if operand_key is None else {"op": operator, operand_key: operand}
        return self._rule("argument", label, p=_predicate(p), pointer=pointer, check=check, occurrence=occurrence)

    def _rule(self, kind: str, label: str, **keys: object) -> Self:
        return self._extend(["rules"], [_given(kind=kind, label=label, **keys)])

    def _extend(self, steps: list[str], items: Iterable[object]) -> Self:
        changed, parent = self._copy_down_to(steps)
        parent[steps[-1]] = [*parent.get(steps[-1], []), *copy.deepcopy(list(items))]
        return changed

    def _set(self, steps: list[str], value: object) -> Self:
        changed, parent = self._copy_down_to(steps)
        # Replacing the value would drop a rule without a word.
        if steps[-1] in parent:
            raise ContractError("this is already set", path_of(steps))
        parent[steps[-1]] = copy.deepcopy(value)
        return changed

    def _copy_down_to(self, steps: list[str]) -> tuple[Self, dict[str, Any]]:
        changed = copy.copy(self)
        changed._document = parent = dict(self._document)
        for step in steps[:-1]:
            parent[step] = dict(parent.get(step, {}))
            parent = parent[step]
        return changed, parent


class ContractBuilder(RulesBuilder):
    def __init__(self, name: str, description: str | None = None) -> None:
        super().__init__()
        self._document.update(_given(name=name, description=description))

    def scope(self, root: Where) -> Self:
        return self._set(["scope"], {"root": _predicate(root)})

    def alternative(self, id: str, rules: RulesBuilder) -> Self:
        return self._extend(["alternatives", "anyOf"], [{"id": id, **rules.document()}])


def _predicate(given: Where) -> Mapping[str, object]:
    return custom(given) if callable(given) else given


def _given(**keys: object) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value is not None}


def _checks(
    exists: bool | None, equals: object, choices: Iterable[object] | None, type: str | None
) -> dict[str, object]:
    # A string is left whole for the parser to refuse, rather than split into its letters.
    listed = choices if choices is None or isinstance(choices, str) else list(choices)
    checks = _given(exists=exists, oneOf=listed, type=type)
    return checks if equals is Missing.VALUE else checks | {"equals": equals}
