"""Short ways to write spans and one-rule contracts."""

from ledgerd_plugins.trace_contracts import evaluate


def call(name, start=None, end=None, **fields):
    return {"kind": "tool", "name": name, "startedAt": start, "endedAt": end, **fields}


def contract(kind, **keys):
    return {"name": "c", "rules": [{"kind": kind, "label": "r", **keys}]}


def holds(predicate, span):
    return evaluate(contract("eventually", p=predicate), [span]).status == "pass"


def causes(verdict):
    return [violation.cause for violation in verdict.violations]
