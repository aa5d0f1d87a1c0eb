"""What the hosts of agent CLIs share: how one is run, and where they look for instructions and skills."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import PurePosixPath
from typing import ClassVar, TypeVar

from msgspec.structs import replace

from ledgerd_contracts import (
    Attempt,
    Cause,
    Evidence,
    Failure,
    FeatureUse,
    Host,
    Loading,
    Mode,
    Options,
    Output,
    Place,
    Program,
    SetupError,
)
from ledgerd_contracts.streams import StreamReader
from ledgerd_plugins import answer_schemas

INSTRUCTION_FILES = ("agents.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md")
CLI_FOLDERS = (".claude", ".codex", ".agents", ".gemini")

# The gateway has timeouts of its own, and may hold an answer back through an outage or a pause.
PATIENCE_MS = 7 * 24 * 3_600_000


class CliOptions(Options):
    answer_schema: str | answer_schemas.Schema | None = None


OptionsT = TypeVar("OptionsT", bound=CliOptions)


class AgentCli(Host[OptionsT]):
    """Its program has the host's name."""

    mode = Mode.AGENT
    default_max_output_tokens = 8192
    own_max_output_tokens = 128_000
    least_request_bytes = 32_000
    version_arguments = ("--version",)
    stream: ClassVar[StreamReader]

    @classmethod
    def program_name(cls, options: OptionsT) -> str:
        return cls.name

    @classmethod
    def probe_options(cls, options: OptionsT) -> OptionsT:
        return type(options)()

    @property
    def path(self) -> str:
        return self.setup.program.path if self.setup.program else self.name

    @abstractmethod
    def program(self, prompt: str, place: Place) -> Program: ...

    def follow_up(self, prompt: str, place: Place) -> Program:
        """Goes on with the session that `program` began."""
        raise NotImplementedError

    async def prepare(self, attempt: Attempt) -> None:
        """Before the first turn."""

    def evidence(self, output: Output) -> Evidence:
        return self.stream.read(output.lines).evidence(output)

    def uses(self, outputs: Sequence[Output]) -> Iterable[FeatureUse]:
        """What each turn's output shows of the features. The daemon adds what the requests show, and counts them."""
        return ()

    async def run(self, prompt: str, attempt: Attempt) -> Evidence:
        if self.setup.uses_login and (problem := await self.login_problem(attempt)):
            return Evidence(failure=Failure(Cause.KEY_REJECTED, problem))
        await self.prepare(attempt)
        outputs, turns = [], list[Evidence]()
        for text in (prompt, *(attempt.follow_ups if self.takes_follow_ups else ())):
            outputs.append(
                output := await attempt.execute((self.follow_up if turns else self.program)(text, attempt.place))
            )
            turns.append(self.evidence(output))
            if turns[-1].failure:
                break
        evidence = replace(joined_turns(turns), features=tuple(self.uses(outputs)))
        return answer_schemas.held_to(self.setup.options.answer_schema, evidence)


def joined_turns(turns: Sequence[Evidence]) -> Evidence:
    """The last turn gives the answer. A program may number its calls afresh in each."""
    spans = list(turns[0].spans)
    for number, turn in enumerate(turns[1:], 2):
        taken = {span.span_id: f"turn-{number}-{span.span_id}" for span in spans if span.span_id}
        for span in turn.spans:
            span.span_id, span.parent_span_id = (
                taken.get(each or "", each) for each in (span.span_id, span.parent_span_id)
            )
        spans += turn.spans
    calls = list(accumulate((sum(bool(span.tool_name) for span in turn.spans) for turn in turns), initial=0))
    texts = list(accumulate((len(turn.assistant_texts) for turn in turns), initial=0))
    return replace(
        turns[-1],
        calls_before_texts=tuple(
            before + own for before, turn in zip(calls, turns, strict=False) for own in turn.calls_before_texts
        ),
        turn_starts=tuple(zip(calls[1:-1], texts[1:-1], strict=True)),
        assistant_texts=tuple(text for turn in turns for text in turn.assistant_texts),
        spans=tuple(spans),
        truncations=tuple(cut for turn in turns for cut in turn.truncations),
    )


def require_effort(effort: str, levels: Sequence[str]) -> None:
    if levels and effort not in levels:
        raise SetupError(f"it has no effort `{effort}`. Its levels are {', '.join(levels)}.", "reasoning_effort")


def skill_loading(path: str, files: Mapping[str, bytes], libraries: Sequence[str]) -> Loading | None:
    """None for a file outside every library of skills."""
    for library in libraries:
        if path == library or path.startswith(f"{library}/"):
            match = re.match(rf"{re.escape(library)}/[^/]+(?=/)", path)
            if match is None or f"{match[0]}/SKILL.md" not in files:
                raise SetupError(f"`{path}` is in no skill. A skill is a folder {library}/NAME with a SKILL.md.")
            return Loading.BY_DESCRIPTION if path == f"{match[0]}/SKILL.md" else Loading.IF_READ
    return None


def ordinary_file(path: str, read_in_subfolders: str, where_it_looks: str) -> Loading:
    """Refuses what is plainly meant for some CLI, in a place where this one does not look."""
    file = PurePosixPath(path)
    is_misplaced = file.parts[0] in CLI_FOLDERS or file.name.lower() in (*INSTRUCTION_FILES, "skill.md")
    if is_misplaced and (file.name != read_in_subfolders or file.parts[0] in CLI_FOLDERS):
        raise SetupError(f"it ignores `{path}`. It reads {where_it_looks}.")
    return Loading.IF_READ
