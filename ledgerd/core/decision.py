"""What every decision returns."""

from collections.abc import Sequence

from ledgerd_contracts.codes import Reason
from ledgerd_contracts.entries import Event

# The events to append, all or none; no events for a harmless repeat; or why not.
Decision = Sequence[Event] | Reason
