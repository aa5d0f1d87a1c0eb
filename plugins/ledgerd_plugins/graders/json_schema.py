"""The `json-schema` grader: the answer's shape, and how it must agree with its case."""

import json
from collections import Counter
from collections.abc import Iterator

from ledgerd_contracts import Case, Evidence, Grade, Grader, GraderClass, Options, Outcome, SetupError, hookimpl
from ledgerd_plugins.answer_schemas import Checker, Schema
from ledgerd_plugins.graders.common import answer_json, column, structured, verdict


class JsonSchemaOptions(Options):
    """The keys of these tables are JSON Pointers, in which `*` stands for every item. Their values are columns."""

    schema: str | Schema
    echoes: dict[str, str] = {}
    covers: dict[str, str] = {}
    within: dict[str, str] = {}
    unique: list[str] = []
    separator: str = ","  # For a cell that holds a list, and is not JSON.
    allow_fence: bool = False


class JsonSchema(Grader[JsonSchemaOptions]):
    name = "json-schema"
    version = "1"
    options_type = JsonSchemaOptions
    example_options = {"schema": {"type": "object"}}

    def __init__(self, options: JsonSchemaOptions) -> None:
        super().__init__(options)
        self._checker = Checker(options.schema, "schema")
        if not options.separator:
            raise SetupError("`separator` cannot be empty.", "separator")
        for option in ("echoes", "covers", "within", "unique"):
            for pointer in getattr(options, option):
                if not pointer.startswith("/"):
                    raise SetupError(f"`{pointer}` is no pointer. Write it like /items/*/id.", option)

    def check(self, case: Case) -> None:
        for name in self.options.echoes.values():
            column(case, name)
        for name in (*self.options.covers.values(), *self.options.within.values()):
            self._listed(case, name)

    def grade(self, case: Case, evidence: Evidence) -> Grade:
        try:
            answer = answer_json(evidence.final_text, self.options.allow_fence)
        except ValueError as error:
            hint = " It is in a Markdown fence; see `allow_fence`." * evidence.final_text.lstrip().startswith("```")
            return Grade(Outcome.FAIL, f"The answer is not valid JSON: {error}.{hint}")
        if problem := self._checker.problem_with(answer):
            return Grade(Outcome.FAIL, f"The answer does not fit the schema: {problem}.")
        return verdict(self._disagreements(case, answer), "The answer fits the schema.")

    def _disagreements(self, case: Case, answer: object) -> Iterator[str]:
        options = self.options
        found: dict[str, list[str]] = {}
        for pointer in {*options.echoes, *options.covers, *options.within, *options.unique}:
            try:
                found[pointer] = [_text(each) for each in _select(answer, pointer.split("/")[1:])]
            except LookupError:
                yield f"The answer has nothing at {pointer}."
                return
        for pointer, name in options.echoes.items():
            if set(found[pointer]) != {wanted := _text(column(case, name))}:
                yield f"{pointer} is {found[pointer][:3]}, and the case's {name} is {wanted!r}."
        for pointer, name in options.covers.items():
            if found[pointer] != (listed := self._listed(case, name)):
                yield f"{pointer} gives {found[pointer][:20]}, and must give {listed[:20]}, in that order."
        for pointer, name in options.within.items():
            allowed = set(self._listed(case, name))
            yield from (
                f"{pointer} has {each[:80]!r}, which is not in {name}."
                for each in found[pointer]
                if each not in allowed
            )
        for pointer in options.unique:
            yield from (
                f"{pointer} has {each[:80]!r} {n} times." for each, n in Counter(found[pointer]).items() if n > 1
            )

    def _listed(self, case: Case, name: str) -> list[str]:
        value = column(case, name)
        if isinstance(value, str) and not value.lstrip().startswith("["):
            return [part.strip() for part in value.split(self.options.separator) if part.strip()]
        items = structured(value, name)
        if not isinstance(items, list):
            raise SetupError(f"this case's `{name}` is not a list.")
        return [_text(each) for each in items]


def _text(value: object) -> str:
    """CSV cells are text, so 7 and "7" must agree."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return whole if isinstance(whole, str) else json.dumps(whole, sort_keys=True)


def _select(value: object, steps: list[str]) -> Iterator[object]:
    """Raises LookupError."""
    if not steps:
        yield value
    elif isinstance(value, list) and (steps[0] == "*" or steps[0].isdecimal()):
        for item in value if steps[0] == "*" else [value[int(steps[0])]]:
            yield from _select(item, steps[1:])
    elif isinstance(value, dict):
        yield from _select(value[steps[0].replace("~1", "/").replace("~0", "~")], steps[1:])
    else:
        raise LookupError


@hookimpl
def ledgerd_graders() -> list[GraderClass]:
    return [JsonSchema]
