"""Trace contracts: rules about what an agent did, judged against its spans. The manual is docs/contracts.md."""

from ledgerd_plugins.trace_contracts.builder import ContractBuilder, RulesBuilder, custom, one_of, regex, where
from ledgerd_plugins.trace_contracts.errors import ContractError, TraceError
from ledgerd_plugins.trace_contracts.evaluation import evaluate, evaluate_all
from ledgerd_plugins.trace_contracts.linting import Finding, Level, explain, lint
from ledgerd_plugins.trace_contracts.loading import load
from ledgerd_plugins.trace_contracts.otlp import spans_from_otlp
from ledgerd_plugins.trace_contracts.parsing import Contract, Document, parse
from ledgerd_plugins.trace_contracts.spans import ACTIONS, ACTIONS_ATTRIBUTE, POSSIBLE_ACTIONS_ATTRIBUTE
from ledgerd_plugins.trace_contracts.verdicts import CHECKER_VERSION, Cause, CombinedVerdict, Status, Verdict, Violation

__all__ = [
    "ACTIONS",
    "ACTIONS_ATTRIBUTE",
    "CHECKER_VERSION",
    "POSSIBLE_ACTIONS_ATTRIBUTE",
    "Cause",
    "CombinedVerdict",
    "Contract",
    "ContractBuilder",
    "ContractError",
    "Document",
    "Finding",
    "Level",
    "RulesBuilder",
    "Status",
    "TraceError",
    "Verdict",
    "Violation",
    "custom",
    "evaluate",
    "evaluate_all",
    "explain",
    "lint",
    "load",
    "one_of",
    "parse",
    "regex",
    "spans_from_otlp",
    "where",
]
