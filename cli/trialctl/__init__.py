"""The client: the `trialctl` command, and these names for notebooks and CI."""

from importlib import import_module
from typing import TYPE_CHECKING

from ledgerd.errors import BadInput, CheckFailed, NoDaemon, Problem, Refusal

if TYPE_CHECKING:
    from trialctl.exploring import explore
    from trialctl.plans import Plan, find, list_plans, submit

__all__ = [
    "BadInput",
    "CheckFailed",
    "NoDaemon",
    "Plan",
    "Problem",
    "Refusal",
    "explore",
    "find",
    "list_plans",
    "submit",
]


def __getattr__(name: str) -> object:
    """Imported late, so that `trialctl --help` stays quick."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("trialctl.exploring" if name == "explore" else "trialctl.plans"), name)
