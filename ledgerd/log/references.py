"""Which blobs an entry names."""

from ledgerd.core.envelope import command_in
from ledgerd_contracts import entries
from ledgerd_contracts.commands import Envelope, RecoveryOrder, RedactionOrder, RegradeOrder

_FIELDS = {
    kind: [name for name in kind.__struct_fields__ if name.endswith(("_blob", "_blobs")) or name == "envelope"]
    for kind in entries.EVENT_TYPES.values()
}


def blobs_of(event: entries.Event) -> list[str]:
    found = []
    for name in _FIELDS[type(event)]:
        if type(value := getattr(event, name)) is str:
            found.append(value)
        elif value:
            found += _blobs_in(value) if isinstance(value, Envelope) else value
    return found


def _blobs_in(envelope: Envelope) -> list[str]:
    try:
        command = command_in(envelope)
    except ValueError:  # The rules report that.
        return []
    found = []
    if isinstance(command, RecoveryOrder | RegradeOrder | RedactionOrder) and command.reason:
        found.append(command.reason)
    if isinstance(command, RegradeOrder) and command.amendment:
        found += [command.amendment.draft_blob, *command.amendment.file_blobs]
    return found
