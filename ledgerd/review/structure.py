"""An output as JSON: its lists, and the fields in which the model answers a question itself."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from ledgerd.study.settings import QuestionSection
from ledgerd.study.template import as_text

MAX_ITEMS = 1000
_FENCE = re.compile(r"^```\w*[ \t]*$", re.M)


class Structure:
    """The predictions are taken out, since a rater who saw them would be led by them."""

    def __init__(self, text: str, questions: Mapping[str, QuestionSection]) -> None:
        self.text = text
        self.lists: dict[str, list[Any]] = {}
        self.predictions: dict[str, list[Any]] = {}  # By question: one, or one for each item.
        if all(each.each is None and each.predicted is None for each in questions.values()):
            return
        parts = _FENCE.split(text)
        before, written, after = parts if len(parts) == 3 else ("", text, "")
        with suppress(ValueError, RecursionError):
            document = msgspec.json.decode(written)
            self._take_apart(document, questions)
            self.text = f"{before}{msgspec.json.format(msgspec.json.encode(document)).decode()}{after}"

    def _take_apart(self, document: Any, questions: Mapping[str, QuestionSection]) -> None:
        hidden = []
        for name, question in questions.items():
            subjects = [document] if question.each is None else _at(document, question.each)
            if not isinstance(subjects, list) or len(subjects) > MAX_ITEMS:
                continue
            if question.each is not None:
                self.lists[question.each] = subjects
            if question.predicted is not None:
                self.predictions[name] = [_at(each, question.predicted) for each in subjects]
                parent, _, field = question.predicted.rpartition(".")
                hidden += [(_at(each, parent), field) for each in subjects]
        for table, field in hidden:
            if isinstance(table, dict):
                table.pop(field, None)


def _at(value: Any, path: str) -> Any:
    for key in filter(None, path.split(".")):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def item_text(item: object) -> str:
    if isinstance(item, dict):
        return "\n".join(f"{key}: " * (len(item) > 1) + as_text(value) for key, value in item.items())
    return as_text(item)
