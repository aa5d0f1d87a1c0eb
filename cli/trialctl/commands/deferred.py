"""The modules that commands work with. Each is imported at its first use, so that `--help` stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["launch", "lookup", "membership", "output", "packets", "plans", "results", "signing", "summaries", "units"]


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = f"trialctl.{name}"

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    from trialctl import plans
    from trialctl.daemon import launch, lookup, membership, signing
    from trialctl.display import output, results, summaries, units
    from trialctl.labelling import packets
else:
    plans, packets = _Deferred("plans"), _Deferred("labelling.packets")
    launch, lookup = _Deferred("daemon.launch"), _Deferred("daemon.lookup")
    membership, signing = _Deferred("daemon.membership"), _Deferred("daemon.signing")
    output, results = _Deferred("display.output"), _Deferred("display.results")
    summaries, units = _Deferred("display.summaries"), _Deferred("display.units")
