"""What an attempt leaves behind for graders and people."""

from ledgerd_contracts.codes import Cause
from ledgerd_contracts.records import Record


class Failure(Record):
    cause: Cause
    detail: str = ""


class Evidence(Record):
    final_text: str = ""
    assistant_texts: tuple[str, ...] = ()  # All that the assistant said, in order, the final answer included.
    failure: Failure | None = None
