"""awk, whose program can redirect its output and run commands."""

import re

from ..findings import (
    ANYTHING,
    HARMLESS,
    UNKNOWN,
    UNSEEN,
    WRITES,
    Findings,
    is_literal,
    reading_from,
    vocabulary,
    writing_to,
)
from .call import Call, Rule, each, parse_options

_PLAIN_OPTIONS = "-F --field-separator -v --assign -e --source"
_TOKEN = re.compile(r'(?:[ \t]++|\\\n|#[^\n]*+)*+("(?:[^"\\\n]|\\[\s\S])*+"|\w++|\|\||&&|>>|>=|\+\+|--|[\s\S]|\Z)')
_PATTERN = re.compile(r"/(?:\\[\s\S]|\[\^?+\]?+(?:\[:[a-z]++:\]|\\.|[^\]\n])*+\]|[^/\n\[])*+/")
_BEFORE_A_VALUE = vocabulary("print printf return else do in case")


def _tokens(program: str) -> list[str] | None:
    """Strings keep their quotes, and a regular expression becomes `0`. None if something is left open."""
    tokens: list[str] = []
    position = 0
    follows_value = False
    closes_condition: list[bool] = []
    while (match := _TOKEN.match(program, position)) and match[1]:
        token, position = match[1], match.end()
        if token == '"':
            return None
        if token == "/" and not follows_value:
            pattern = _PATTERN.match(program, position - 1)
            if pattern is None:
                return None
            token, position = "0", pattern.end()
        if token == "(":
            closes_condition.append(tokens[-1:] in (["if"], ["while"], ["for"]))
        if token == ")":
            follows_value = not (closes_condition and closes_condition.pop())
        else:
            is_value = token[0].isalnum() or token[0] in '_"].' or token in ("++", "--")
            follows_value = is_value and token not in _BEFORE_A_VALUE
        tokens.append(token)
    return tokens


def _string(token: str) -> str:
    return token[1:-1] if token.startswith('"') and "\\" not in token else ANYTHING


def _judge_program(call: Call, program: str) -> Findings:
    tokens = _tokens(program)
    if tokens is None:
        return UNSEEN
    findings = UNKNOWN.when(not is_literal(program))
    depth = 0
    # Only in a print statement, and outside its parentheses, is `>` a redirection and not a comparison.
    print_depth: int | None = None
    for index, token in enumerate(tokens):
        following = [*tokens[index + 1 : index + 4], "", "", ""]
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token in ("print", "printf"):
            print_depth = depth
        elif token in (";", "}") or (token == "\n" and tokens[index - 1] not in (",", "&&", "||", "?", ":", "\n")):
            print_depth = None
        elif token in (">", ">>") and print_depth == depth:
            is_whole = following[1] in ("", ";", "}", "\n")
            findings += writing_to(_string(following[0]) if is_whole else ANYTHING)
        elif token == "system" and following[0] == "(" and following[2] == ")":
            findings += call.run_code(_string(following[1]))
        elif token in ("system", "|", "@"):
            findings += UNSEEN
    return findings


def _awk(call: Call) -> Findings:
    options = parse_options(call.arguments, f"{_PLAIN_OPTIONS} -f --file -i --include", ordered=True)
    if any(library.startswith("inplace") for library in options.values("-i --include")):
        return WRITES + sum((_judge_program(call, each) for each in options.operands[:1]), HARMLESS)
    if not options.are_among(_PLAIN_OPTIONS):
        return UNSEEN
    programs, operands = options.values("-e --source"), options.operands
    if not programs:
        programs, operands = operands[:1], operands[1:]
    files = [operand for operand in operands if "=" not in operand]
    return reading_from(*files) + _judge_program(call, "\n".join(programs))


RULES: dict[str, Rule] = each("awk gawk mawk nawk", _awk)
