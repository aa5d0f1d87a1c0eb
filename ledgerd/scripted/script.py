"""`rehearsal.toml`: how the scripted provider answers."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec

from ledgerd.text.toml import TomlFile, convert
from ledgerd_contracts import Usage

DEFAULT_TEXT = "This is a scripted answer."


class Fault(StrEnum):
    BAD_REQUEST = "400"
    KEY_REJECTED = "401"  # Quotes the key, as careless providers do.
    RATE_LIMIT = "429"
    SERVER_ERROR = "500"
    UNAVAILABLE = "503"
    OVERLOADED = "529"
    CUT_STREAM = "cut-stream"
    MALFORMED = "malformed"
    WRONG_MODEL = "wrong-model"
    EXCESS_USAGE = "excess-usage"
    NO_USAGE = "no-usage"
    OUTPUT_LIMIT = "output-limit"
    REFUSAL = "refusal"


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """One tool call: a shell command, opening a skill, or any tool by name."""

    shell: str = ""
    skill: str = ""
    tool: str = ""
    input: dict[str, Any] | str = {}


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """Applies to a request that contains its `if_` texts, at most `times` times."""

    if_instructions: str = ""
    if_prompt: str = ""
    if_request: str = ""
    times: Annotated[int, msgspec.Meta(ge=1)] | None = None
    text: str = DEFAULT_TEXT
    steps: list[Step] = []  # Taken one a request, before the text is given.
    forever: bool = False  # Repeats the steps, and never gives the text.
    usage: Usage | None = None
    fault: Fault | None = None
    delay_s: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0


class Script(msgspec.Struct, frozen=True, omit_defaults=True):
    reply: list[Rule] = []  # The first that applies answers.


def read_script(document: TomlFile) -> Script:
    with document.locating_errors():
        return convert(document.table, Script)
