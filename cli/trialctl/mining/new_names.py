"""The names that a solution introduces and its tests use, which nobody could guess."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from trialctl.mining.code import Code, Edit, items_in, listed, mentions, quoted
from trialctl.mining.definitions import Definition, Parameter, definitions_in

_GO_IMPORT = re.compile(r'(?:import)?\s*(?:(\w+) )?"(?:[^"]*?/)??(\w+)(?:[./]v\d+)?"\s*')
_CONSTRUCTORS = ("__init__", "constructor")
# These say only that the name occurs. Anything else that is known of it comes first.
_VAGUE = ("import", "export", "key", "option")


@dataclass(frozen=True)
class NewName:
    name: str
    description: str  # In words, so that it is no line of the solution.
    is_private: bool = False
    is_callable: bool = False


class _Tests:
    """How the lines that a change adds to its tests use a name."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self.edits = [each for each in edits if each.after.language != "data"]
        self.added = "\n".join(each.added for each in self.edits)
        self.whole = "\n".join(each.after.bare for each in self.edits)
        self.earlier = "\n".join(each.before.bare for each in self.edits)
        self.strings = {literal.text for each in self.edits for literal in each.added_literals}
        found = (one for each in self.edits for one in definitions_in(each.after))
        self.own = {each.name for each in found if each.kind not in _VAGUE and not each.owner}

    def has(self, pattern: str, name: str, text: str | None = None) -> bool:
        text = self.added if text is None else text
        exact = rf"(?<![\w$]){re.escape(name)}(?![\w$])"
        return name in text and re.search(pattern.replace("NAME", exact), text) is not None

    def patches(self, name: str) -> bool:
        """By a string, as `mock.patch` and `getattr` do. A plain word in a string is more likely data."""
        dotted = any(re.fullmatch(rf"(\w+\.)+{re.escape(name)}", each) for each in self.strings)
        return dotted or (name in self.strings and "_" in name)

    def uses(self, found: Definition, code: Code) -> bool:
        name, language = found.name, code.language
        if language == "go":
            return self._uses_in_go(found, code)
        if self.has(r"\.\s*NAME", name) or self.patches(name):
            return True
        if found.owner or found.kind in ("key", "option"):
            forms = r"def NAME|[(,]\s*NAME=" if language == "python" else r"(?m)(^|[{,])\s*NAME\s*(:(?!=)|\})"
            return self.has(forms, name) or (language == "javascript" and self.has(r"\{[^{}()]*NAME,", name))
        if language == "python":
            return self.has("NAME", name) and self.has(r"import (\*|\([^)]*NAME|.*NAME)", name, self.whole)
        is_local = self.has(r"\b(let|var|const) NAME\s*=(?!\s*require)", name)
        return self.has("NAME", name) and name not in self.own and not is_local

    def _uses_in_go(self, found: Definition, code: Code) -> bool:
        name, package = found.name, re.findall(r"(?m)^package (\w+)", code.bare)
        lines = (line for each in self.edits for line in each.after.uncommented.split("\nfunc ")[0].split("\n"))
        imports = [each for line in lines if (each := _GO_IMPORT.fullmatch(line))]
        own = {*package, *(each[1] for each in imports if each[2] in package)}
        foreign = {each[1] or each[2] for each in imports} - own
        bases = set(re.findall(rf"(\w*)\.\s*{name}\b", self.added)) if name in self.added else set()
        if found.owner:
            return bool(bases - foreign - own) or self.has(r"(?m)(^|[{,])\s*NAME:(?!=)|^func \(.*?\) NAME\(", name)
        is_local = name in self.own or self.has(r"NAME(, \w+)* :=|\bvar NAME", name)
        return bool(bases & own) or (self.has(r"(?<!\.)NAME(?!:)", name) and not is_local)

    def most_arguments(self, name: str) -> int:
        """Of those that a call gives by position."""
        counts = [0]
        for edit in self.edits:
            for call in re.finditer(rf"(?<![\w$]){re.escape(name)}\(", edit.added):
                given = items_in(edit.after.bare, call.end() - 1)
                counts.append(sum(not re.match(r"\w+ ?=(?![=>])|\*\*", each) for each in given))
        return max(counts)


def new_names(sources: Sequence[Edit], test_edits: Sequence[Edit]) -> list[NewName]:
    tests = _Tests(test_edits)
    earlier = {_key(edit.before, each): each for edit in sources for each in _definitions(edit.before)}
    current = [(edit, each) for edit in sources for each in _definitions(edit.after)]
    names = [name for edit in sources for name in _new_module(edit, tests)]
    for edit, found in current:
        code, was = edit.after, earlier.get(_key(edit.after, found))
        if was:
            names += _new_parameters(code, was, found, tests)
        elif not _is_override(found, earlier.values()) and _is_needed(
            edit, found, [each for _, each in current], tests
        ):
            names.append(_described(code, found, current))
    return list({each.description: each for each in names}.values())


def names_called(sources: Sequence[Edit], test_edits: Sequence[Edit]) -> list[str]:
    """The public functions of the changed files that were there before, and that the new tests call."""
    tests = _Tests(test_edits)
    found = (
        each.name
        for edit in sources
        for each in _definitions(edit.before)
        if each.parameters is not None and not _is_private(edit.before, each.name) and each.name not in _CONSTRUCTORS
    )
    return sorted({name for name in found if name not in tests.own and tests.has(r"NAME\(", name)})


def _key(code: Code, found: Definition) -> tuple[str, str, str]:
    """In Go a name belongs to its folder, so it may move between files."""
    return str(PurePosixPath(code.path).parent) if code.language == "go" else code.path, found.owner, found.name


def _definitions(code: Code) -> list[Definition]:
    found = sorted(definitions_in(code), key=lambda each: _VAGUE.index(each.kind) if each.kind in _VAGUE else -1)
    first: dict[tuple[str, str], Definition] = {}
    for each in found:
        first.setdefault((each.owner, each.name), each)
    return list(first.values())


def _is_override(found: Definition, earlier: Collection[Definition]) -> bool:
    bases = [each.type for each in earlier if each.name == found.owner and each.kind == "class"]
    return any(each.name == found.name and each.owner and mentions(" ".join(bases), each.owner) for each in earlier)


def _is_needed(edit: Edit, found: Definition, others: Sequence[Definition], tests: _Tests) -> bool:
    name, code = found.name, edit.after
    if name in _CONSTRUCTORS or name.endswith("__") or not tests.uses(found, code):
        return False
    if found.kind == "import":
        is_own = any(each.name == name and each.kind != "import" for each in others)
        is_patched = any(each.endswith(f"{_module(code.path)}.{name}") for each in tests.strings)
        return is_patched or (
            code.path.endswith("__init__.py") and (is_own or tests.has(rf"{_module(code.path)}\.NAME", name))
        )
    if found.kind in ("key", "option"):
        is_member = any(each.name == name and each.owner for each in others)
        return not is_member and (found.kind == "option" or name not in edit.before.words)
    if found.owner and not mentions(tests.whole, found.owner):
        # Tests that used the word before most likely mean another type's member.
        is_known = tests.has(r"\.NAME", name, tests.earlier) or sum(each.name == name for each in others) > 1
        is_hidden = _is_private(code, found.owner)
        return not (is_known and (is_hidden or name in edit.before.words)) and (not is_hidden or code.language != "go")
    if not found.owner and code.language == "javascript":
        return found.kind == "export" or tests.has(r"(?m)\bexports?\b(.*|\s*=?\s*\{[^}]*)NAME", name, code.bare)
    if not found.owner and code.language == "python" and not tests.has(r"(?<!\.)NAME", name):
        # `datetime.date` is not the `date` that the solution defines.
        bases = set(re.findall(rf"(\w+)\.{re.escape(name)}\b", tests.added))
        imported = {*re.findall(r"\bas (\w+)", tests.whole), *PurePosixPath(code.path).with_suffix("").parts}
        return bool(bases & imported) or tests.patches(name)
    return True


def _is_private(code: Code, name: str) -> bool:
    return name.startswith("_") or (code.language == "go" and name[:1].islower())


def _module(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") else file.stem


def _new_module(edit: Edit, tests: _Tests) -> Iterator[NewName]:
    code, file = edit.after, PurePosixPath(edit.after.path)
    if not edit.is_new:
        return
    name = file.parent.name if code.language == "go" else _module(code.path)
    path = rf"(^|.*/)({re.escape(file.name)}|(?<=/){re.escape(name)}(\.\w+)?)|(\w+\.)+{re.escape(name)}\.\w+"
    is_imported = code.language != "go" and tests.has(r"(?m)^\s*(from|import|use)\b[^\"\n]*NAME", name)
    if code.language == "python":
        is_imported = tests.has(r"from [\w.]*NAME|import [\w.]*NAME|NAME\.\w", name)
    if name and (is_imported or any(re.fullmatch(path, each) for each in tests.strings)):
        yield NewName(name, f"`{code.path}`: a new file.")


def _new_parameters(code: Code, was: Definition, now: Definition, tests: _Tests) -> Iterator[NewName]:
    if was.parameters is None or now.parameters is None:
        return
    called = now.owner if now.name in _CONSTRUCTORS else now.name
    is_private = _is_private(code, called)
    if code.language in ("go", "compiled"):
        # The tests must compile.
        before, after = ([each.type, *(one.type or one.name for one in each.parameters or ())] for each in (was, now))
        if before != after and tests.has(r"NAME\(", called):
            yield NewName(called, f"{_title(now)} in `{code.path}`: it now {_signature(now)}.", is_private)
        return
    old = {each.name for each in was.parameters}
    # Options also reach a class through a function of its name, or of a subclass's.
    is_called = mentions(tests.whole.lower(), called.lower())
    for position, each in enumerate(now.parameters):
        if each.name in old or each.name[0] in "*.":
            continue
        keyword = r"[(,]\s*NAME=(?!=)|(?m:^\s*NAME=)"
        by_name = code.language == "python" and (tests.has(keyword, each.name) or each.name in tests.strings)
        by_name = by_name and (is_called or not (is_private or tests.has(keyword, each.name, tests.earlier)))
        is_renamed = position < len(was.parameters) and len(was.parameters) == len(now.parameters)
        by_position = not (each.is_keyword_only or is_renamed) and tests.most_arguments(called) > position
        if by_name or by_position:
            place = f", in position {position + 1}" if by_position else ""
            kind = "optional " * each.is_optional + "keyword " * (not by_position)
            target = quoted([called]) if now.name in _CONSTRUCTORS else _title(now)
            description = f"`{each.name}`: a new {kind}parameter of {target} in `{code.path}`{place}."
            yield NewName(each.name, description, is_private)


def _described(code: Code, found: Definition, current: Sequence[tuple[Edit, Definition]]) -> NewName:
    is_private = _is_private(code, found.name)
    if found.kind in ("import", "export"):
        return NewName(found.name, f"`{found.name}`: importable from `{code.path}`.", is_private)
    if found.kind == "class":
        members = [each for _, each in current if each.owner == found.name]
        built = next((each for each in members if each.name in _CONSTRUCTORS), None)
        found = replace(found, parameters=built.parameters) if built else found
    kind = f"{found.kind} of `{found.owner}`" if found.owner else found.kind
    if code.language == "javascript" and not found.owner and found.kind not in _VAGUE:
        is_default = re.search(rf"(export default( \w+)*|module\.exports =) {re.escape(found.name)}\b", code.bare)
        kind = f"{kind}, the default export," if is_default else f"exported {kind}"
    sentences = [f"`{found.name}`: {'an' if kind[0] in 'aeio' else 'a'} {kind} in `{code.path}`."]
    is_type = found.kind in ("class", "type", "interface")
    if found.type and (is_type or found.parameters is None):
        sentences.append(f"It is based on `{found.type}`." if is_type else f"Its type is `{found.type}`.")
    if found.parameters is not None:
        sentences.append(f"It {_signature(replace(found, type='') if is_type else found)}.")
    return NewName(found.name, " ".join(sentences), is_private, found.parameters is not None)


def _title(found: Definition) -> str:
    return f"`{found.owner}.{found.name}`" if found.owner else f"`{found.name}`"


def _signature(found: Definition) -> str:
    takes = listed([_parameter(each) for each in found.parameters or ()]) or "no arguments"
    return f"takes {takes}" + (f", and returns `{found.type}`" if found.type else "")


def _parameter(each: Parameter) -> str:
    notes = (
        [f"`{each.type}`"] * bool(each.type) + ["optional"] * each.is_optional + ["by keyword"] * each.is_keyword_only
    )
    return f"`{each.name}`" + (f" ({', '.join(notes)})" if notes else "")
