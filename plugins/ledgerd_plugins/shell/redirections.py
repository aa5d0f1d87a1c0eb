"""What redirections do to files, and to a command's input and output."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .expansion import Expansion
from .findings import ANYTHING, HARMLESS, PROCESS_PIPE, UNKNOWN, Findings, is_literal, reading_from, writing_to
from .syntax.words import Redirection, Substitution

_DESCRIPTOR = re.compile(r"[0-9]+-?|-")


@dataclass(frozen=True, slots=True)
class Streams:
    findings: Findings
    stdin: str
    keeps_output: bool

    def around(self, inner: Findings) -> Findings:
        return (self.findings + inner).printing(inner.output if self.keeps_output else ANYTHING)


def redirect(redirections: Iterable[Redirection], expansion: Expansion, stdin: str) -> Streams:
    findings = HARMLESS
    keeps_output = True
    for redirection in redirections:
        operator = redirection.operator
        target = expansion.text(redirection.target)
        findings += _judge(operator, target)
        if redirection.descriptor == "0" or (operator.startswith("<") and not redirection.descriptor):
            stdin = target if operator.startswith("<<") else ANYTHING
            if target == PROCESS_PIPE and isinstance(redirection.target[0], Substitution):
                stdin = expansion.piped
        elif redirection.descriptor != "2" or operator == ">&":
            keeps_output = False
    return Streams(findings, stdin, keeps_output)


def _judge(operator: str, target: str) -> Findings:
    if operator.startswith("<<") or operator == "<&":
        return HARMLESS
    if operator == "<":
        return UNKNOWN if target.startswith(("/dev/tcp/", "/dev/udp/")) else reading_from(target)
    if operator == ">&" and _DESCRIPTOR.fullmatch(target):
        return HARMLESS
    if operator == ">&" and not is_literal(target):
        return UNKNOWN
    # This includes `<>`, which creates a missing file.
    return writing_to(target)
