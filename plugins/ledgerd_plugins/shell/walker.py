"""Follows the structure of a script and adds up what its commands do. Every branch is taken to run."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from tree_sitter import Node

from .expansion import Expansion
from .findings import (
    ANYTHING,
    HARMLESS,
    NAME,
    NAMES,
    UNKNOWN,
    UNROLLED_ITEMS_MAX,
    UNSEEN,
    Budget,
    Findings,
    UnreadableError,
    is_literal,
    may_be_option,
    vocabulary,
)
from .redirections import redirect
from .scope import Function, Scope, judge_assignment, judge_subscripts
from .syntax.outline import parse
from .syntax.words import Condition, Literal, Redirection, Script, Token, Word
from .tools.call import Call
from .tools.registry import is_known, judge

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\])?(\+?)=", re.ASCII)
_DECLARATIONS = vocabulary("export declare typeset local readonly")
_REDIRECTABLE = vocabulary("compound_statement subshell if_statement while_statement for_statement case_statement")


class Observer(Protocol):
    def ran(self, argv: Sequence[str], stdin: str) -> None:
        """Of each program, also one that another starts. A loop's body may be told of more than once."""

    def touched(self, read: Sequence[str], written: Sequence[str]) -> None: ...


class Walker:
    """One shell process."""

    def __init__(self, budget: Budget, scope: Scope, observer: Observer | None = None) -> None:
        self._budget = budget
        self._observer = observer
        self.scope = scope
        self._running_functions: set[str] = set()

    def evaluate(self, code: str, stdin: str = ANYTHING) -> Findings:
        try:
            script = parse(code, self._budget)
            findings = self._sequence(script.root.children, script, stdin)
        except UnreadableError:
            return UNSEEN
        # Text pasted into code can add commands of its own.
        return findings + UNSEEN if ANYTHING in code else findings

    def evaluate_in_child(self, code: str, arguments: Sequence[str], stdin: str) -> Findings:
        child = Walker(self._budget, self.scope.for_child_shell(), self._observer)
        # A glob in the place of $0 can supply further arguments.
        if arguments and NAMES not in arguments[0] and ANYTHING not in arguments[0]:
            child.scope.bind("0", arguments[0])
            child.scope.bind_arguments(arguments[1:])
        return child.evaluate(code, _shared(stdin))

    def execute(self, argv: Sequence[str], stdin: str) -> Findings:
        if not argv:
            return HARMLESS
        self._budget.spend(steps=len(argv), characters=sum(map(len, argv)) + len(stdin))
        if self._observer:
            self._observer.ran(argv, stdin)
        with self._budget.deeper():
            return judge(Call(argv[0], tuple(argv[1:]), stdin, self))

    def _expansion(self) -> Expansion:
        return Expansion(self.scope, self._budget, self._substitute)

    def _substitute(self, script: Script) -> Findings:
        with self.scope.branch():
            return self._sequence(script.root.children, script, ANYTHING)

    def _branch(self, node: Node, script: Script, stdin: str) -> Findings:
        with self.scope.branch():
            return self._statement(node, script, stdin)

    def _sequence(self, nodes: Sequence[Node], script: Script, stdin: str) -> Findings:
        results = []
        for index, node in enumerate(nodes):
            if node.is_named:
                in_background = index + 1 < len(nodes) and nodes[index + 1].type == "&"
                results.append((self._branch if in_background else self._statement)(node, script, stdin))
        return results[0] if len(results) == 1 else sum(results, HARMLESS)

    def _statement(self, node: Node, script: Script, stdin: str) -> Findings:
        with self._budget.deeper():
            if node.type not in _REDIRECTABLE:
                return self._told(self._unredirected(node, script, stdin))
            expansion = self._expansion()
            streams = redirect(script.redirections.get(node.end_byte, ()), expansion, stdin)
            findings = streams.around(self._unredirected(node, script, _shared(streams.stdin)))
            return self._told((findings + expansion.findings).printing(findings.output))

    def _told(self, findings: Findings) -> Findings:
        if not (findings.files_read or findings.files_written):
            return findings
        if self._observer:
            self._observer.touched(findings.files_read, findings.files_written)
        return replace(findings, files_read=(), files_written=())

    def _unredirected(self, node: Node, script: Script, stdin: str) -> Findings:
        match node.type:
            case "command":
                return self._command(node, script, stdin)
            case "pipeline":
                return self._pipeline(node, script, stdin)
            case "list":
                return self._list(node, script, stdin)
            case "compound_statement" | "do_group":
                return self._sequence(node.children, script, stdin)
            case "subshell" | "if_statement" | "elif_clause" | "else_clause" | "case_statement" | "case_item":
                return self._alternatives(node, script, stdin)
            case "while_statement":
                return self._repeat(partial(self._sequence, node.children, script, stdin)).printing(ANYTHING)
            case "for_statement":
                return self._for(node, script, stdin)
            case "function_definition":
                return self._define(node, script)
        # All that remains is the subject or a pattern of a `case`.
        expansion = self._expansion()
        expansion.text(_word(node, script))
        return expansion.findings

    def _pipeline(self, node: Node, script: Script, stdin: str) -> Findings:
        findings = HARMLESS
        for stage in _flattened(node):
            if stage.is_named:
                result = self._branch(stage, script, stdin)
                findings += result
                stdin = result.output
        return findings.printing(stdin)

    def _list(self, node: Node, script: Script, stdin: str) -> Findings:
        first, *rest = _flattened(node)
        findings = self._statement(first, script, stdin)
        # Along a chain of `&&`, each command sees the assignments of all before it.
        run = self._branch if any(each.type == "||" for each in rest) else self._statement
        with self.scope.branch():
            return sum((run(each, script, stdin) for each in rest if each.is_named), findings)

    def _alternatives(self, node: Node, script: Script, stdin: str) -> Findings:
        clauses = ("elif_clause", "else_clause", "case_item")
        with self.scope.branch():
            findings = self._sequence([each for each in node.children if each.type not in clauses], script, stdin)
        findings = sum(
            (self._statement(each, script, stdin) for each in node.children if each.type in clauses), findings
        )
        return findings if node.type == "subshell" else findings.printing(ANYTHING)

    def _repeat(self, iterate: Callable[[], Findings]) -> Findings:
        """Judge a loop's body again for as long as it changes variables that the next round would use."""
        while True:
            known_before = self.scope.known_count
            with self.scope.branch():
                findings = iterate()
            if self.scope.known_count == known_before:
                return findings

    def _for(self, node: Node, script: Script, stdin: str) -> Findings:
        variable, *words, body = node.named_children
        expansion = self._expansion()
        name = expansion.text(_word(variable, script))
        items = [item for word in words for item in expansion.fields(_word(word, script))]
        if not items or node.children[0].type == "select" or any(ANYTHING in item for item in items):
            items = [ANYTHING]
        elif len(items) > UNROLLED_ITEMS_MAX:
            items = [ANYTHING if any(may_be_option(item) or " " in item for item in items) else NAME]

        def iterate(item: str) -> Findings:
            self.scope.bind(name, item.replace(NAMES, NAME))
            return judge_assignment(name, item) + self._statement(body, script, stdin)

        return sum((self._repeat(partial(iterate, item)) for item in items), expansion.findings)

    def _define(self, node: Node, script: Script) -> Findings:
        name = self._expansion().text(_word(node.named_children[0], script))
        function = Function(node.named_children[-1], script, self.scope.is_conditional)
        earlier = self.scope.functions.get(name, function)
        self.scope.functions[name] = function
        # With two definitions, which one a call reaches can depend on the run.
        return UNSEEN.when(earlier.body != function.body or name == "command_not_found_handle")

    def _command(self, node: Node, script: Script, stdin: str) -> Findings:
        tokens = [_token(child, script) for child in node.children]
        redirections = [token for token in tokens if isinstance(token, Redirection)]
        words = [token for token in tokens if isinstance(token, tuple)]
        expansion = self._expansion()
        if isinstance(tokens[0], Condition):
            findings = judge_subscripts(expansion.text(tokens[0].parts))
            streams = redirect(script.redirections.get(node.end_byte, ()), expansion, stdin)
            return findings + streams.findings + expansion.findings
        assignment_count = next((index for index, word in enumerate(words) if not _is_assignment(word)), len(words))
        argv: list[str] = []
        for word in words[assignment_count:]:
            is_declared = argv and argv[0] in _DECLARATIONS and _is_assignment(word)
            argv += [expansion.text(word)] if is_declared else expansion.fields(word)
        streams = redirect(redirections, expansion, stdin)
        findings = self._assign_and_run(words[:assignment_count], argv, expansion, streams.stdin)
        return streams.around((findings + expansion.findings).printing(findings.output))

    def _assign_and_run(self, assignments: list[Word], argv: list[str], expansion: Expansion, stdin: str) -> Findings:
        findings = HARMLESS
        names = []
        for word in assignments:
            text = expansion.text(word)
            match = _ASSIGNMENT.match(text)
            if match is None:
                raise UnreadableError("an assignment has no name")
            name, value = match[1], ANYTHING if match[2] or match[3] else text[match.end() :]
            if name != "IFS" or argv[:1] != ["read"]:
                findings += judge_assignment(name, value) + judge_subscripts(text)
            self.scope.bind(name, value)
            names.append(name)
        if not argv:
            return findings
        result = self._call(argv, stdin) if argv[0] in self.scope.functions else self.execute(argv, stdin)
        self.scope.forget(*names)
        return (findings + result).printing(result.output)

    def _call(self, argv: list[str], stdin: str) -> Findings:
        name = argv[0]
        if name in self._running_functions or not is_literal(name):
            return UNSEEN
        function = self.scope.functions[name]
        self._running_functions.add(name)
        try:
            with self.scope.branch():
                self.scope.bind_arguments(argv[1:])
                findings = self._statement(function.body, function.script, stdin)
        finally:
            self._running_functions.discard(name)
        if function.is_conditional:
            # The definition may not have run, and then the program of that name does.
            return findings + (self.execute(argv, stdin) if is_known(name) else UNKNOWN)
        return findings


def _shared(stdin: str) -> str:
    """Input that several commands may consume. Which of them gets which part of a text is not tracked."""
    return stdin if stdin == NAMES else ANYTHING


def _flattened(node: Node) -> list[Node]:
    """The operands and operators of a chain, without recursion: a long chain is a deep tree."""
    flat = []
    pending = [node]
    while pending:
        each = pending.pop()
        if each.type == node.type:
            pending += reversed(each.children)
        else:
            flat.append(each)
    return flat


def _token(node: Node, script: Script) -> Token:
    if node.text not in script.tokens:
        raise UnreadableError("a keyword is out of place")
    return script.tokens[node.text]


def _word(node: Node, script: Script) -> Word:
    token = _token(node, script)
    if not isinstance(token, tuple):
        raise UnreadableError("expected a word")
    return token


def _is_assignment(word: Word) -> bool:
    if not isinstance(word[0], Literal) or word[0].quoted:
        return False
    shape = "".join(part.text if isinstance(part, Literal) and not part.quoted else "?" for part in word)
    return _ASSIGNMENT.match(shape) is not None
