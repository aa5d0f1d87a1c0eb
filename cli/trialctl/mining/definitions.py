"""The names that a file defines. Python is parsed; other languages are matched, which errs towards finding more."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from trialctl.mining.code import Code, closing_bracket, items_in


class Parameter(NamedTuple):
    name: str
    type: str = ""
    is_optional: bool = False
    is_keyword_only: bool = False


@dataclass(frozen=True)
class Definition:
    name: str
    kind: str  # As a task calls it.
    owner: str = ""  # The class or type of a member.
    parameters: tuple[Parameter, ...] | None = None  # None: it is not called.
    type: str = ""  # Of its value or result, or what it is based on.


def definitions_in(code: Code) -> list[Definition]:
    readers = {"python": _python, "go": _go, "javascript": _javascript, "script": _any, "compiled": _any}
    return list(readers[code.language](code)) if code.language in readers else []


def _python(code: Code) -> Iterator[Definition]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(code.text)
    except (SyntaxError, ValueError, RecursionError):
        return _any(code)
    return _python_block(module, "")


def _python_block(block: ast.AST, owner: str) -> Iterator[Definition]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.ClassDef):
            yield Definition(node.name, "class", owner, type=", ".join(map(ast.unparse, node.bases)))
            yield from _python_block(node, node.name)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _python_function(node, owner)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for name in (each for target in targets for each in ast.walk(target)):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    yield Definition(name.id, "attribute" if owner else _value_kind(name.id), owner)
        elif isinstance(node, ast.ImportFrom):
            yield from (Definition(each.asname or each.name, "import") for each in node.names)
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _python_block(node, owner)


def _python_function(node: ast.FunctionDef | ast.AsyncFunctionDef, owner: str) -> Iterator[Definition]:
    decorators = {ast.unparse(each).rpartition(".")[2] for each in node.decorator_list}
    if "overload" in decorators:
        return
    if decorators & {"property", "cached_property", "setter"}:
        yield Definition(node.name, "property", owner)
        return
    given = node.args
    plain = [*given.posonlyargs, *given.args][bool(owner) and "staticmethod" not in decorators :]
    parameters = [
        Parameter(each.arg, "", index >= len(plain) - len(given.defaults)) for index, each in enumerate(plain)
    ]
    parameters += [Parameter(f"*{given.vararg.arg}")] if given.vararg else []
    for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parameters.append(Parameter(each.arg, "", default is not None, True))
    parameters += [Parameter(f"**{given.kwarg.arg}")] if given.kwarg else []
    marks = {"classmethod": "class ", "staticmethod": "static ", "contextmanager": "context-manager "}
    kind = "async " * isinstance(node, ast.AsyncFunctionDef) + "".join(
        marks.get(each, "") for each in sorted(decorators)
    )
    yield Definition(node.name, kind + ("method" if owner else "function"), owner, tuple(parameters))
    for inner in ast.walk(node) if owner else ():
        if isinstance(inner, ast.Attribute) and isinstance(inner.ctx, ast.Store) and ast.unparse(inner.value) == "self":
            yield Definition(inner.attr, "attribute", owner)


def _value_kind(name: str) -> str:
    return "constant" if name.isupper() else "variable"


def _go(code: Code) -> Iterator[Definition]:
    bare = code.bare
    for found in re.finditer(r"(?m)^func (?:\((?:\w+ )?\*?(\w+)[^)]*\) )?(\w+)(?:\[.*?\])?\(", bare):
        yield _go_function(bare, found.end() - 1, found[2], found[1] or "")
    for found in re.finditer(r"(?m)^(type|const|var) (\()?", bare):
        if not found[2]:
            yield from _go_declaration(bare, found.end(), found[1])
            continue
        for line in re.compile(r"(?m)^\t(?=\w)").finditer(bare, found.end(), closing_bracket(bare, found.end() - 1)):
            yield from _go_declaration(bare, line.end(), found[1])


def _go_function(bare: str, opening: int, name: str, owner: str) -> Definition:
    parameters: list[Parameter] = []
    items = items_in(bare, opening)
    for item in reversed(items):
        first, _, kind = item.partition(" ")
        # In `a, b int`, both have the type.
        parameters.insert(0, Parameter(first, kind or (parameters[0].type if parameters else "")))
    result = re.sub(r"(^|\s)\{.*", "", bare[closing_bracket(bare, opening) + 1 :].partition("\n")[0].strip())
    return Definition(name, "method" if owner else "function", owner, tuple(parameters), result.strip())


def _go_declaration(bare: str, start: int, keyword: str) -> Iterator[Definition]:
    if not (found := re.compile(r"(\w+(?:, \w+)*)(?:\[[^\]\n]+\])?[ \t]*([^=\n]*)").match(bare, start)):
        return
    body = re.match(r"(struct|interface) ?\{", found[2]) if keyword == "type" else None
    if not body:
        kind = {"const": "constant", "var": "variable"}.get(keyword, keyword)
        yield from (Definition(name, kind, type=found[2].strip()) for name in found[1].split(", "))
        return
    yield Definition(found[1], body[1])
    opening = found.start(2) + body.end() - 1
    member = re.compile(r"(?m)(?:^|(?<=[{;]))[ \t]*(\w+(?:, \w+)*)(?:(\()|[ \t]+([^\s\"}][^\n\";]*))")
    for each in member.finditer(bare, opening, closing_bracket(bare, opening)):
        if each[2]:
            yield _go_function(bare, each.end() - 1, each[1], found[1])
        else:
            yield from (Definition(name, "field", found[1], type=each[3].strip()) for name in each[1].split(", "))


_NAME = r"[A-Za-z_$][\w$]*"
_CALLABLE = rf"(?:async\s*)?(?:function\b\s*\*?\s*(?:{_NAME})?\s*)?(?:<[^(\n]*>)?\("
_STATEMENTS = {"if", "for", "while", "switch", "catch", "return", "function", "else", "new", "await", "throw"}
_JS_DECLARATION = re.compile(
    rf"""(?mx)^(?:(?:export|default|declare|abstract|async)\s+)*
    (?:function\s*\*?\s*(?P<function>{_NAME})\s*(?:<[^(\n]*>)?\(
    |(?P<kind>class|interface|(?:const\s)?enum|type)\s+(?P<type>{_NAME})(?P<head>[^{{;]*)(?P<body>\{{)?
    |(?:(?:const|let|var)\s+|(?:module\.)?exports\.|(?P<owner>{_NAME})(?:\.prototype)?\.)
        (?P<value>{_NAME})\s*(?::[^=\n]+)?=\s*(?P<call>{_CALLABLE})?)"""
)
_JS_MEMBER = re.compile(
    rf"(?m)(?:^|(?<=[{{;,]))[ \t]*((?:(?:public|private|protected|static|readonly|async|get|set)\s+)*)({_NAME})\??\s*"
    rf"(?:(?P<call>(?:=\s*)?{_CALLABLE})|:\s*(?P<type>[^;,\n]*)|[=,;]|$)"
)
_JS_KEY = re.compile(
    rf"\b(?:\w*(?:[oO]pt(?:ion)?s?|[cC]onfig|[sS]ettings|[pP]arams|[pP]rops)\??\.(?P<option>{_NAME})(?![\w$(])"
    rf"|{_NAME}\.(?P<property>{_NAME})\s*=(?!=))|(?<=[{{,])\s*(?P<key>{_NAME})\s*(?=[:,}}]|=(?![=>]))"
)


def _javascript(code: Code) -> Iterator[Definition]:
    bare = code.bare
    for found in re.finditer(r"(?m)^(?:export\s*(?:type\s*)?|module\.exports\s*=\s*)\{", bare):
        for item in items_in(bare, found.end() - 1):
            if name := re.match(rf"(?:.* as |async )?({_NAME})", item):
                yield Definition(name[1], "export")
    for found in _JS_DECLARATION.finditer(bare):
        if found["function"] or found["call"]:
            owner = found["owner"] or ""
            kind = "async " * ("async" in found[0]) + ("method" if owner else "function")
            yield Definition(found["function"] or found["value"], kind, owner, _js_parameters(bare, found.end() - 1))
        elif found["value"] and found["owner"] != "module":
            yield Definition(found["value"], "property" if found["owner"] else "value", found["owner"] or "")
        elif found["type"]:
            base = re.search(r"extends\s+([\w$.]+)", found["head"])
            yield Definition(found["type"], found["kind"], type=base[1] if base else "")
            yield from _js_members(bare, found.end() - 1, found["type"]) if found["body"] else ()
    for found in _JS_KEY.finditer(bare):
        opening = _enclosing_bracket(bare, found.start()) if found["key"] else None
        if opening is None or bare[opening] == "{":
            yield Definition(found[found.lastgroup or 0], "option" if found["option"] else "key")


def _enclosing_bracket(bare: str, position: int) -> int:
    depth = 0
    for index in range(position - 1, max(-1, position - 5000), -1):
        depth += (bare[index] in ")]}") - (bare[index] in "([{")
        if depth < 0:
            return index
    return position


def _js_members(bare: str, opening: int, owner: str) -> Iterator[Definition]:
    for found in _JS_MEMBER.finditer(bare, opening, closing_bracket(bare, opening)):
        if found[2] in _STATEMENTS or _enclosing_bracket(bare, found.start(2)) != opening:
            continue
        marks = found[1].split()
        if found["call"] and not {"get", "set"} & set(marks):
            kind = " ".join([*(each for each in marks if each in ("static", "async")), "method"])
            yield Definition(found[2], kind, owner, _js_parameters(bare, found.end() - 1))
        else:
            yield Definition(found[2], "property", owner, type=_plain_type(found["type"] or ""))


def _js_parameters(bare: str, opening: int) -> tuple[Parameter, ...]:
    found = []
    for item in items_in(bare, opening):
        name = re.match(rf"(?:(?:public|private|readonly) )*((?:\.\.\.)?{_NAME})(\?)?(?:: ?([^=]*))?", item)
        is_optional = bool(name and name[2]) or re.search(r"=(?!>)[^}]*$|= ?\{\}$", item) is not None
        found.append(Parameter(name[1] if name else "options", _plain_type((name and name[3]) or ""), is_optional))
    return tuple(found)


def _plain_type(written: str) -> str:
    """Strings have been blanked, and a longer type may have been cut."""
    return written.strip() if re.fullmatch(r"[\w\s.|\[\]]+", written) else ""


_ANY = re.compile(
    r"""(?mx)\b(?:def|defp|fn|fun|func|function|sub)\s+(?:self\.)?(?P<function>\w+[?!]?)\s*(?:<[^(\n]*>)?(?P<open>\()?
    |\b(?P<kind>class|struct|enum|trait|interface|module|record|type)\s+(?P<type>\w+)
    |^[ \t]*(?P<words>(?:[\w:<>\[\],*&]+[ \t]+)+)\**(?P<declared>\w+)\((?=[^;{]*\)[\w\s,]*\{)
    |^(?P<shell>\w+)\(\)\s*\{
    |(?:\b(?:const|static|final|define|pub|public|attr_\w+)\s+(?:[\w<>\[\]]+[ \t]+)*:?|^[ \t]*(?=[A-Z]))
        (?P<value>\w+)(?=[ \t]*(?:[=:;,]|$)|[ \t]+\d)"""
)


def _any(code: Code) -> Iterator[Definition]:
    for found in _ANY.finditer(code.bare):
        if found["type"]:
            yield Definition(found["type"], found["kind"])
        elif found["value"]:
            yield Definition(found["value"], "constant" if found["value"].isupper() else "name")
        elif not _STATEMENTS.intersection([found["declared"], *(found["words"] or "").split()]):
            items = items_in(code.bare, found.end() - 1) if found["open"] or found["declared"] else None
            parameters = None if items is None else tuple(Parameter(each.partition("=")[0].strip()) for each in items)
            name = found["function"] or found["declared"] or found["shell"]
            yield Definition(name, "function", parameters=parameters, type=_result(code.bare, found))


def _result(bare: str, found: re.Match[str]) -> str:
    if found["declared"]:
        return found["words"].split()[-1]
    after = bare[closing_bracket(bare, found.end() - 1) + 1 :].partition("\n")[0] if found["open"] else ""
    result = re.match(r"\s*(?:->|:)\s*([^{=;]+?)\s*[{=;]", after)
    return result[1] if result else ""
