"""`rehearsal.toml`: how the scripted provider answers."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec

from ledgerd.text.toml import TomlFile, convert_file
from ledgerd_contracts import Usage

DEFAULT_TEXT = "This is a scripted answer."


class Fault(StrEnum):
    BAD_REQUEST = "400"
    KEY_REJECTED = "401"  # Quotes the key, as careless providers do.
    FORBIDDEN = "403"
    NOT_FOUND = "404"
    PROXY_LOGIN = "407"
    RATE_LIMIT = "429"
    SERVER_ERROR = "500"
    BAD_GATEWAY = "502"
    UNAVAILABLE = "503"
    OVERLOADED = "529"
    CUT_STREAM = "cut-stream"
    STREAM_OVERLOADED = "stream-overloaded"
    STREAM_RATE_LIMIT = "stream-rate-limit"
    NO_CREDIT = "no-credit"
    RETIRED_MODEL = "retired-model"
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
    say: str = ""  # Before the call.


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
    served_as: str | None = None  # The model that the answer names.


class Spell(msgspec.Struct, frozen=True, omit_defaults=True):
    """A fault that begins by `chance` at any request, or once `after` so many, and lasts `requests` or `seconds`."""

    fault: Fault
    chance: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    after: Annotated[int, msgspec.Meta(ge=0)] | None = None
    requests: Annotated[int, msgspec.Meta(ge=1)] | None = None
    seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = None
    retry_after_s: Annotated[int, msgspec.Meta(ge=0, le=86_400)] | None = None

    def __post_init__(self) -> None:
        if (self.chance is None) == (self.after is None):
            raise ValueError("give either `chance` or `after`, to say when it begins")
        if self.requests and self.seconds:
            raise ValueError("give `requests` or `seconds`, not both")


class Script(msgspec.Struct, frozen=True, omit_defaults=True):
    reply: list[Rule] = []  # The first that applies answers.
    weather: list[Spell] = []  # The first that is on goes before any reply's own fault.
    seed: Annotated[int, msgspec.Meta(ge=0, le=10**15)] = 0


def read_script(document: TomlFile) -> Script:
    with document.locating_errors():
        return convert_file(document.table, Script)
