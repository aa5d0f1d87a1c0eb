"""The files that a shell command reads and edits, and whether it runs tests."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ledgerd_plugins.shell.findings import COMMAND_CHARACTERS_MAX, Budget, is_literal, vocabulary
from ledgerd_plugins.shell.scope import Scope
from ledgerd_plugins.shell.tools.call import parse_options
from ledgerd_plugins.shell.tools.registry import is_known
from ledgerd_plugins.shell.walker import Walker

Words = tuple[str, ...]

_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_FILE_NAME = re.compile(r"[^.]\.[A-Za-z]\w{0,7}\Z")
_GREPS = vocabulary("grep egrep fgrep rg ag ack")
_GREP_VALUED = "-e --regexp -f --file -m --max-count -A -B -C -g --glob -t --type -T --include --exclude --exclude-dir"
_INTERPRETER = re.compile(r"(?:python|pypy)[0-9.]*|(?:ba|da|z)?sh|node|ruby|perl|php")
_RUNNERS = vocabulary("""
    pytest py.test unittest doctest nosetests nose2 trial tox nox jest vitest mocha ava karma jasmine tap rspec phpunit
    pest ctest bats prove gotestsum
""")
_WITH_GOALS = vocabulary("""
    npm pnpm yarn bun deno go cargo make gmake just task mvn mvnw gradle gradlew sbt dotnet swift bazel mix rake rails
    hatch pdm composer playwright meson zig dart flutter stack cabal lein manage.py setup.py django-admin
""")
_TEST_GOAL = re.compile(r"(?:[\w:-]*:)?(?:tests?|nextest|jest|vitest|mocha)(?:[:_-][\w:-]+)?")
_OTHER_GOALS = {("make", "check"), ("mvn", "verify"), ("mvnw", "verify"), ("npm", "t"), ("cargo", "t")}
_NOT_A_RUN = vocabulary("install add remove uninstall get build vet list")
_TEST_SCRIPT = re.compile(r"(?:run[_-]?tests?|tests?(?:_\w+)?|\w+[_.]test)\.(?:py|sh|[cm]?js|rb)|run[_-]?tests?")
_ONLY_ASKS = vocabulary("--version --help -h --collect-only --co --listTests --no-run")


@dataclass
class Command:
    """Watches the classifier walk one command."""

    folder: str = ""
    read: set[str] = field(default_factory=set)
    edited: set[str] = field(default_factory=set)
    programs: list[Words] = field(default_factory=list)  # Each with its operands, and without an interpreter.
    searches: bool = False
    runs_usual_tests: bool = False

    def ran(self, argv: Sequence[str], stdin: str) -> None:
        name = posixpath.basename(argv[0])
        if name == "cd":
            self.folder = posixpath.join(self.folder, argv[-1]) if argv[1:] and argv[-1] != "-" else ""
        elif name in ("apply_patch", "applypatch"):
            self.touched((), patched_files("\n".join([*argv[1:], stdin])))
        elif name in _GREPS:
            options = parse_options(argv[1:], _GREP_VALUED)
            places = options.operands[not options.has("-e --regexp -f --file --files") :]
            self.touched([each for each in places if is_file_name(each) and is_literal(each)], ())
        if words := _words(argv):
            self.programs.append(words)
            is_node_runner = name == "node" and "--test" in argv
            self.runs_usual_tests |= (is_node_runner or _is_test_run(words)) and _ONLY_ASKS.isdisjoint(argv)

    def touched(self, read: Sequence[str], written: Sequence[str]) -> None:
        self.read.update(posixpath.join(self.folder, each) for each in read)
        self.edited.update(posixpath.join(self.folder, each) for each in written)

    def runs(self, signature: Words) -> bool:
        return any(words[: len(signature)] == signature for words in self.programs)


def examined(text: str) -> Command:
    command = Command()
    if len(text) <= COMMAND_CHARACTERS_MAX and is_literal(text):
        # What was found before a fault of the classifier still counts.
        with suppress(Exception):
            command.searches = Walker(Budget(), Scope(), command).evaluate(text).searches
    return command


def signature_of(test_command: Command) -> Words | None:
    """How a run of a case's own test command begins, if that is no usual runner."""
    if test_command.runs_usual_tests or not test_command.programs:
        return None
    # A project's own script runs the tests whatever it is given. `make all` or `diff a b` does so only as written.
    scripts = [words[:1] for words in test_command.programs if not is_known(words[0]) and is_literal(words[0])]
    others = [words for words in test_command.programs if words[0] not in ("cd", "echo", "exit", "true", "tail", "cat")]
    return next(reversed(scripts or others), None)


def patched_files(patch: str) -> list[str]:
    return [each.strip() for each in _PATCHED.findall(patch)]


def is_file_name(path: str) -> bool:
    """Rather than a folder's, as far as a name can tell."""
    return _FILE_NAME.search(posixpath.basename(path)) is not None


def _words(argv: Sequence[str]) -> Words:
    name = posixpath.basename(argv[0])
    if _INTERPRETER.fullmatch(name):
        options = parse_options(argv[1:], "-W -X -o -r", ordered=True)
        if options.has("-c") or (options.has("-e") and not name.endswith("sh")):
            return ()
        argv = options.operands or argv
    return tuple(posixpath.basename(each) for each in argv if not each.startswith("-"))


def _is_test_run(words: Words) -> bool:
    name, *operands = words
    if name in _RUNNERS or _TEST_SCRIPT.fullmatch(name):
        return True
    if name not in _WITH_GOALS or not operands or (operands[0] in _NOT_A_RUN and "make" not in name):
        return False
    return any(_TEST_GOAL.fullmatch(each) or (name, each) in _OTHER_GOALS for each in operands[:3])
