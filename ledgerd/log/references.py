"""Which blobs an entry names."""

from collections.abc import Iterator

from ledgerd.core.envelope import command_in
from ledgerd_contracts import entries
from ledgerd_contracts.commands import RecoveryOrder, RedactionOrder, RegradeOrder

_BLOB_FIELDS = {
    kind: [name for name in kind.__struct_fields__ if name.endswith(("_blob", "_blobs"))]
    for kind in entries.EVENT_TYPES.values()
}


def blobs_of(event: entries.Event) -> Iterator[str]:
    for name in _BLOB_FIELDS[type(event)]:
        value = getattr(event, name)
        yield from [value] if isinstance(value, str) else value or ()
    if isinstance(event, entries.SignedEvent | entries.LedgerCommand):
        try:
            command = command_in(event.envelope)
        except ValueError:  # The rules report that.
            return
        if isinstance(command, RecoveryOrder | RegradeOrder | RedactionOrder) and command.reason:
            yield command.reason
        if isinstance(command, RegradeOrder) and command.amendment:
            yield from (command.amendment.draft_blob, *command.amendment.file_blobs)
