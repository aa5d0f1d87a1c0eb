"""An attempt's entries, read back from the disk, which may be a commit behind the state in memory."""

from msgspec.structs import replace

from ledgerd.core.state import AttemptState
from ledgerd.log.chain import decode_entry
from ledgerd.log.store import Reader
from ledgerd_contracts.entries import Event, Graded, Source


def events_of(reader: Reader, attempt: Source) -> list[Event]:
    return [decode_entry(data).body for data in reader.entries_of_attempt(attempt.plan, attempt.attempt)]


def kept_grades(reader: Reader, attempt: AttemptState) -> list[Graded]:
    """Those that a reused attempt was given in other plans, under their names in this one."""
    return [
        replace(each, grader=kept.grader)
        for kept in (attempt.reused.kept if attempt.reused else ())
        for each in events_of(reader, kept.source)
        if isinstance(each, Graded) and each.grader == kept.source_grader
    ]
