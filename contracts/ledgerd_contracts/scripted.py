"""A dialect's side of the scripted provider: requests as a script sees them, and answers in no API's form yet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ledgerd_contracts.prices import Usage

Json = dict[str, Any]


@dataclass(frozen=True)
class ScriptedRequest:
    instructions: str
    prompt: str
    max_output_tokens: int | None
    steps_taken: int
    tools: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ScriptedCall:
    name: str
    input: Json | str
    said: str = ""  # The model's words before it.


@dataclass(frozen=True)
class ScriptedAnswer:
    id: str
    model: str
    text: str
    usage: Usage | None
    hit_output_limit: bool
    refused: bool
    call: ScriptedCall | None  # Takes the place of the text.

    def pieces(self) -> list[str]:
        """Its words in two parts, so that readers of a stream must join them."""
        words = self.call.said if self.call else self.text
        return [words[: len(words) // 2], words[len(words) // 2 :]]


@dataclass(frozen=True)
class ScriptedApi:
    read: Callable[[Json], ScriptedRequest]
    shell_call: Callable[[str], ScriptedCall]  # As this API's usual CLI runs a command,
    skill_call: Callable[[str], ScriptedCall]  # and opens a skill.
    whole: Callable[[ScriptedAnswer], Json]
    events: Callable[[ScriptedAnswer], list[Json | str]]
    # The event that breaks a stream off, for a rate limit or else an overload.
    error_event: Callable[[bool], Json] = lambda limited: {
        "error": {"type": "rate_limit_error" if limited else "server_error", "message": "Scripted fault."}
    }


def text_in(content: object) -> str:
    """Message content is a string or a list of parts."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def said_by(roles: tuple[str, ...], messages: list[Json]) -> str:
    return "\n".join(text_in(each.get("content")) for each in messages if each.get("role") in roles)
