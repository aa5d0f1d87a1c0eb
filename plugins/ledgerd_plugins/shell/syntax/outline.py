r"""Parses a script by giving tree-sitter-bash its outline: keywords, operators and a placeholder for each word.

On raw text the grammar loses commands without reporting an error. In version 0.25 it joins `ls<newline>\rm x` into one
command, joins lines after some three-stage pipelines, takes `[ a > b ]` for a comparison, and overlooks backquotes in
here-documents and `${x:-...}`. It also rejects `<>` and `cat <<EOF 2>&1 | tail`. An outline has none of these.
"""

import re
from enum import Enum, auto

import tree_sitter_bash
from tree_sitter import Language, Parser

from ..findings import OUTLINE_TOKENS_MAX, Budget, UnreadableError
from .words import Condition, Literal, Part, Redirection, Script, Token, WordReader

_BASH = Language(tree_sitter_bash.language())
_WORD_END = r"(?=[ \t\n;&|()<>]|\Z)"
_BLANKS = re.compile(r"(?:[ \t]++|\\\n)*+(?:#[^\n]*)?")
_OPERATOR = re.compile(r";;&|;;|;&|&&|\|\||\|&|[;&|]")
_REDIRECTION = re.compile(r"([0-9]++(?=[<>])|\{\w++\}(?=[<>]))?(&>>|&>|<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())")
_KEYWORD = re.compile(
    r"(if|then|elif|else|fi|while|until|for|select|do|done|case|esac|function|\{|\}|\[\[)" + _WORD_END
)
# Neither changes what runs. With other options `time` is the program, which is judged as a wrapper.
_MODIFIER = re.compile(r"!(?=[ \t])|time(?:[ \t]++-p)?+[ \t]++(?!-)")
_IN = re.compile(r"[ \t\n]*+in" + _WORD_END)
_ESAC = re.compile("esac" + _WORD_END)
_EMPTY_PARENTHESES = re.compile(r"[ \t]*+\([ \t]*+\)")
_CONDITION_END = re.compile(r"\]\]" + _WORD_END)
_CONDITION_OPERATOR = re.compile(r"[ \t\n()|&]+|\\\n|[<>](?!\()")
_LINE = re.compile(r"([^\n]*)\n?")
_CONTINUED_LINE = re.compile(r"((?:[^\\\n]++|\\[\s\S]?)*+)\n?")


class _Place(Enum):
    BEFORE_COMMAND = auto()
    IN_COMMAND = auto()
    AFTER_COMPOUND = auto()


def parse(text: str, budget: Budget) -> Script:
    return _read_script(WordReader(text, budget, _read_script), False)


def _read_script(reader: WordReader, until_parenthesis: bool) -> Script:
    with reader.budget.deeper():
        return _Outline(reader).read(until_parenthesis)


class _Outline:
    def __init__(self, reader: WordReader) -> None:
        self._reader = reader
        self._text = bytearray()
        self._length = 0
        self._tokens: dict[bytes | None, Token] = {}
        self._redirections: dict[int, list[Redirection]] = {}
        self._awaiting_body: list[Redirection] = []
        self._place = _Place.BEFORE_COMMAND
        self._open_subshells = 0

    def read(self, until_parenthesis: bool) -> Script:
        reader = self._reader
        while True:
            reader.budget.spend()
            reader.take(_BLANKS)
            if reader.at_end() and not until_parenthesis:
                break
            if until_parenthesis and not self._open_subshells and reader.skip(")"):
                break
            self._read_token()
        if self._awaiting_body:
            raise UnreadableError("a here-document has no body")
        self._end_statement()
        # A parser holds state, so threads cannot share one.
        root = Parser(_BASH).parse(bytes(self._text)).root_node
        if root.has_error:
            raise UnreadableError("syntax error")
        return Script(root, self._tokens, self._redirections)

    def _emit(self, text: str, place: _Place) -> None:
        self._length += 1
        if self._length > OUTLINE_TOKENS_MAX:
            raise UnreadableError("too many words")
        self._text += f" {text}".encode()
        self._place = place

    def _emit_token(self, token: Token, place: _Place = _Place.IN_COMMAND) -> None:
        placeholder = f"w{len(self._tokens)}"
        self._tokens[placeholder.encode()] = token
        self._emit(placeholder, place)

    def _end_statement(self) -> None:
        if self._place is not _Place.BEFORE_COMMAND:
            self._emit(";", _Place.BEFORE_COMMAND)

    def _read_token(self) -> None:
        reader = self._reader
        if reader.skip("\n"):
            self._read_documents()
            self._end_statement()
        elif redirection := reader.take(_REDIRECTION):
            self._read_redirection(redirection[1] or "", redirection[2])
        elif operator := reader.take(_OPERATOR):
            self._read_operator(operator[0])
        elif reader.sees("(", ")"):
            self._read_parenthesis()
        elif self._place is not _Place.IN_COMMAND and (keyword := reader.take(_KEYWORD)):
            self._read_keyword(keyword[1])
        elif self._place is _Place.AFTER_COMPOUND:
            raise UnreadableError("a word follows a compound command")
        elif self._place is _Place.IN_COMMAND or not reader.take(_MODIFIER):
            self._emit_token(reader.word())

    def _read_operator(self, operator: str) -> None:
        if operator in (";;", ";&", ";;&"):
            self._emit(";;", _Place.BEFORE_COMMAND)
            self._read_patterns()
        elif self._place is _Place.BEFORE_COMMAND:
            raise UnreadableError("an operator follows no command")
        else:
            self._emit(operator, _Place.BEFORE_COMMAND)

    def _read_parenthesis(self) -> None:
        reader = self._reader
        if reader.skip(")"):
            self._open_subshells -= 1
            self._end_statement()
            self._emit(")", _Place.AFTER_COMPOUND)
        elif self._place is not _Place.BEFORE_COMMAND:
            reader.expect(_EMPTY_PARENTHESES)
            self._emit("()", _Place.BEFORE_COMMAND)
        elif reader.skip("(("):
            self._emit_token(Condition((reader.arithmetic(),)), _Place.AFTER_COMPOUND)
        else:
            reader.skip("(")
            self._open_subshells += 1
            self._emit("(", _Place.BEFORE_COMMAND)

    def _read_keyword(self, keyword: str) -> None:
        reader = self._reader
        self._end_statement()
        reader.take(_BLANKS)
        if keyword == "[[":
            self._read_condition()
        elif keyword == "function":
            self._emit_token(reader.word())
            reader.take(_EMPTY_PARENTHESES)
            self._emit("()", _Place.BEFORE_COMMAND)
        elif keyword == "for" and reader.sees("(("):
            self._emit("while", _Place.BEFORE_COMMAND)
        elif keyword in ("for", "select", "case"):
            self._emit(keyword, _Place.IN_COMMAND)
            self._emit_token(reader.word(), _Place.AFTER_COMPOUND)
            if reader.take(_IN):
                self._emit("in", _Place.IN_COMMAND)
            if keyword == "case":
                self._read_patterns()
        else:
            self._emit(
                keyword, _Place.AFTER_COMPOUND if keyword in ("fi", "done", "esac", "}") else _Place.BEFORE_COMMAND
            )

    def _read_condition(self) -> None:
        reader = self._reader
        parts: list[Part] = []
        while not reader.take(_CONDITION_END):
            reader.budget.spend()
            if not reader.take(_CONDITION_OPERATOR):
                parts += (*reader.word(), Literal(" ", quoted=True))
        self._emit_token(Condition(tuple(parts)), _Place.AFTER_COMPOUND)

    def _read_patterns(self) -> None:
        reader = self._reader
        reader.take(_BLANKS)
        if reader.skip("\n"):
            self._read_documents()
        reader.skip_space_and_comments()
        if reader.take(_ESAC):
            self._emit("esac", _Place.AFTER_COMPOUND)
            return
        reader.skip("(")
        parts: list[Part] = []
        while not parts or reader.skip("|"):
            reader.take(_BLANKS)
            parts += reader.word()
            reader.take(_BLANKS)
        if not reader.skip(")"):
            raise UnreadableError("a case pattern is not closed")
        self._emit_token(tuple(parts))
        self._emit(")", _Place.BEFORE_COMMAND)

    def _read_redirection(self, descriptor: str, operator: str) -> None:
        self._reader.take(_BLANKS)
        redirection = Redirection(descriptor, operator, self._reader.word())
        if operator in ("<<", "<<-"):
            self._awaiting_body.append(redirection)
        if self._place is _Place.AFTER_COMPOUND:
            self._redirections.setdefault(len(self._text), []).append(redirection)
        else:
            self._emit_token(redirection)

    def _read_documents(self) -> None:
        for redirection in self._awaiting_body:
            pieces = [part for part in redirection.target if isinstance(part, Literal)]
            if len(pieces) != len(redirection.target):
                raise UnreadableError("a here-document's delimiter holds an expansion")
            quoted = any(piece.quoted for piece in pieces)
            delimiter = "".join(piece.text for piece in pieces)
            body = self._read_body(delimiter, quoted=quoted, strip_tabs=redirection.operator == "<<-")
            redirection.target = (Literal(body, quoted=True),) if quoted else self._reader.document(body)
        self._awaiting_body.clear()

    def _read_body(self, delimiter: str, *, quoted: bool, strip_tabs: bool) -> str:
        lines = []
        # As in bash, the end of the text also ends the body.
        while not self._reader.at_end():
            line = self._reader.expect(_LINE if quoted else _CONTINUED_LINE)[1].replace("\\\n", "")
            line = line.lstrip("\t") if strip_tabs else line
            if line == delimiter:
                break
            if line.startswith(delimiter + ")"):
                raise UnreadableError("inside a substitution, some versions of bash end the here-document here")
            lines.append(line + "\n")
        return "".join(lines)
