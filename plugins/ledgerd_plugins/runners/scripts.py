"""Follows a test command through package.json, Makefiles and shell scripts, to the files that it runs or obeys."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator

from ledgerd_contracts.project_files import shell_words

MOST_STEPS = 200
_SHELLS = ("sh", "bash", "dash", "zsh", ".", "source")
_INTERPRETER = re.compile(r"python[\d.]*|node|tsx|ts-node|ruby|perl|php|coverage")
_PREFIX = re.compile(
    r"\w+=.*|-.*|\d+[sm]?|env|exec|time|timeout|command|if|then|else|do|!|\{|npx|cross-env|nyc|c8|uv|poetry|run|xvfb-run",
    re.S,
)
_CONFIGURING = ("-c", "--config", "--config-file", "--rcfile", "--opts", "--require", "-r", "--import", "--loader")
_SETTING_UP = (*_CONFIGURING, "--file", "--setupFiles", "--setupFilesAfterEnv", "--globalSetup")
_TOOLING = re.compile(
    r"test|spec|check|verify|setup|conf|makefile|(^|/)(run|ci|scripts?|tools?|hack)[/._-]|\.(ini|cfg|toml|mk)$", re.I
)
_OWN_FOLDER = re.compile(r"""\$\(dirname\s+"?\$\{?(0|BASH_SOURCE[^)"]*?)\}?"?\)|\$\{0%/\*\}""")
_NODE_CONFIGURATION = {
    "jest": ("package.json", *(f"jest.config.{kind}" for kind in ("js", "cjs", "mjs", "ts", "json"))),
    "vitest": tuple(f"{name}.config.{kind}" for name in ("vitest", "vite") for kind in ("ts", "mts", "js", "mjs")),
    "mocha": (".mocharc.json", ".mocharc.js", ".mocharc.cjs"),
}
_SET_UP_KEY = re.compile(
    r"""\b(?:setupFiles\w*|globalSetup|testEnvironment|testRunner|require)["']?\s*:\s*(\[[^\]]*\]|"[^"]*"|'[^']*')"""
)


def scripts_run_by(command: str, read: Callable[[str], str]) -> set[str]:
    """Paths that need not exist. `read` gives a file as it was before the agent came, or no text."""
    walk = _Walk(read)
    walk.shell(command, ".")
    # What `node -r ./src/register.js` loads is the code under test.
    return {each for each in walk.found if not each.startswith(("src/", "lib/")) or re.search("(?i)test|setup", each)}


class _Walk:
    def __init__(self, read: Callable[[str], str]) -> None:
        self._read = read
        self._seen: set[tuple[str, str]] = set()
        self.found: set[str] = set()

    def shell(self, text: str, folder: str, *, is_script: bool = False) -> None:
        if (text, folder) in self._seen or len(self._seen) > MOST_STEPS:
            return
        self._seen.add((text, folder))
        before = set(self.found)
        for words in _commands(text):
            while words and _PREFIX.fullmatch(words[0]):
                del words[0]
            if words[:1] == ["cd"] and words[1:]:
                folder = _joined(folder, words[1]) or folder
            elif words:
                self._command(words[0], words[1:], folder)
        # A script, or a line such as `./calc 1 2 | grep 3`, may be a test that runs the program under test.
        if is_script or re.search(r"(?<!\|)\|(?!\|)|<|>(?!&)|\$\(", text):
            self.found = {each for each in self.found if each in before or _TOOLING.search(each)}

    def _command(self, program: str, words: list[str], folder: str) -> None:
        name = posixpath.basename(program) or program
        operands = [each for each in words if not each.startswith("-")]
        if name in _SHELLS:
            if operands and any(re.fullmatch(r"-\w*c", each) for each in words):
                self.shell(operands[0], folder)
            for script in [each for each in operands if each != "pipefail"][:1]:
                self._script(script, folder, is_shell=True)
        elif name in ("npm", "pnpm", "yarn", "run-s", "run-p", "npm-run-all"):
            self._package_scripts(operands, folder)
        elif name in ("make", "gmake"):
            self._make(words, folder)
        else:
            for value in _values(words, _SETTING_UP):
                self._module(value, folder)
            if _INTERPRETER.fullmatch(name):
                self._interpreted(words, folder)
            elif name in _NODE_CONFIGURATION:
                self._set_up_files([*_values(words, ("-c", "--config")), *_NODE_CONFIGURATION[name]], folder)
            elif "/" in program:
                self._script(program, folder, is_shell=False)

    def _interpreted(self, words: list[str], folder: str) -> None:
        valued = (*_CONFIGURING, "-W", "-X", "-e", "--source", "--include", "--omit")
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m":
                module = word.replace(".", "/")
                self.found.update(filter(None, (_joined(folder, module + end) for end in (".py", "/__main__.py"))))
                return
            if not word.startswith("-") and before not in valued and word != "run":
                self._module(word, folder)
                return

    def _module(self, word: str, folder: str) -> None:
        if path := _joined(folder, word):
            self.found.update(path + end for end in ("", ".js", ".cjs", ".mjs", ".ts"))

    def _script(self, word: str, folder: str, *, is_shell: bool) -> None:
        path = _joined(folder, word)
        if not path or path in self.found or re.search(r"(^|/)(node_modules|\.?venv)/", path):
            return
        self.found.add(path)
        text = self._read(path)
        if is_shell or path.endswith(".sh") or re.match(r"#!.*\b(ba|da|z)?sh\b", text):
            own = posixpath.relpath(f"/{posixpath.dirname(path)}", f"/{folder}")
            self.shell(_OWN_FOLDER.sub(lambda _: own, text), folder, is_script=True)

    def _set_up_files(self, configurations: list[str], folder: str) -> None:
        for path in filter(None, (_joined(folder, each) for each in configurations)):
            for value in _SET_UP_KEY.findall(self._read(path)):
                for word in re.findall(r"""["']([^"']+)["']""", value):
                    if (
                        path != _joined(folder, "package.json")
                        or word.startswith("<rootDir>")
                        or "setup" in word.lower()
                    ):
                        self._module(word.removeprefix("<rootDir>/"), folder)

    def _package_scripts(self, operands: list[str], folder: str) -> None:
        try:
            scripts = dict(json.loads(self._read(_joined(folder, "package.json") or ""))["scripts"])
        except (ValueError, KeyError, TypeError):
            scripts = {}
        names = [each for each in ("test" if each == "t" else each for each in operands) if each in scripts]
        for name in names:
            for step in (f"pre{name}", name, f"post{name}"):
                self.shell(str(scripts.get(step, "")), folder)
        if not names:  # As in `yarn jest`.
            self.shell(shlex.join(operands), folder)

    def _make(self, words: list[str], folder: str) -> None:
        folders, files = _values(words, ("-C",)), _values(words, ("-f", "--file"))
        folder = _joined(folder, folders[0]) or folder if folders else folder
        paths = list(filter(None, (_joined(folder, each) for each in files or ("GNUmakefile", "makefile", "Makefile"))))
        self.found.update(paths)
        text = "\n".join(map(self._read, paths)).replace("\\\n", " ")
        variables = {"MAKE": "make", "CURDIR": "."} | dict(re.findall(r"^(\w+)[ \t]*[:?]*=[ \t]*(.*)", text, re.M))
        for _ in range(3):
            text = re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], "")[:1000], text)
        rules = re.findall(r"^([^\s:=#][^:=\n]*):(?!=)(.*)((?:\n(?:\t.*|#.*)?)*)$", text, re.M)
        wanted = [each for each in words if not re.match(r"-|\w+=|\d+$", each) and each not in folders + files]
        wanted = wanted or [names.split()[0] for names, _, _ in rules if not names.startswith(".")][:1]
        for target in wanted:  # It grows.
            for names, needs, recipe in rules:
                if target in names.split():
                    needs, _, inline = needs.partition(";")
                    wanted += [each for each in needs.split() if each not in wanted]
                    for line in [inline, *recipe.splitlines()]:
                        self.shell(line.lstrip("\t @+-"), folder)


def _commands(text: str) -> Iterator[list[str]]:
    for line in text.replace("\\\n", " ").splitlines():
        words: list[str] = []
        for token in [*shell_words(line), ";"]:
            if token and not token.strip(";&|()"):
                yield words
                words = []
            else:
                words.append(token)


def _values(words: list[str], options: tuple[str, ...]) -> list[str]:
    apart = [word for before, word in zip(["", *words], words, strict=False) if before in options]
    return apart + [value for name, mark, value in (each.partition("=") for each in words) if mark and name in options]


def _joined(folder: str, word: str) -> str | None:
    """None outside the workspace."""
    path = posixpath.normpath(posixpath.join(folder, word))
    return None if path.startswith(("/", "../")) or path == ".." or "$" in path or "\0" in path else path
