"""A titled table with notes, in plain text."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Section:
    title: str
    header: tuple[str, ...] = ()
    rows: list[tuple[object, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_detail: bool = False  # Left out of the summary that follows a run.
