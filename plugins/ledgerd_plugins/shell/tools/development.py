"""Test runners, compilers, linters and interpreters.

They load a project's code or write caches, so they are rarely read-only. Known ones are trusted not to run git.
"""

from ..findings import (
    HARMLESS,
    NAMES,
    UNKNOWN,
    UNSEEN,
    WRITES,
    Findings,
    is_literal,
    reading_from,
    vocabulary,
    writing_to,
)
from .call import Call, Rule, always, each, parse_options

_TEST_RUNNERS = (
    "pytest py.test nosetests tox nox jest vitest mocha ava karma playwright cypress rspec phpunit ctest bats"
)
_COMPILERS = "tsc esbuild webpack vite rollup babel swc javac kotlinc rustc swiftc ghc cython ld as cmake sphinx-build"
_LINTERS = (
    "mypy pyright pylint flake8 pycodestyle pydocstyle pyflakes bandit ty lint-imports eslint stylelint biome "
    "markdownlint yamllint hadolint golangci-lint staticcheck rubocop clang-tidy cppcheck codespell phpstan "
    "prettier gofmt goimports clang-format shfmt autopep8 yapf shellcheck cloc tokei"
)
_PYTHON_TOOLS = vocabulary(
    "pytest tox nox mypy pyright pylint flake8 pycodestyle pyflakes bandit black isort ruff pip coverage autopep8 uv"
)
_PYTHON_BUILDERS = vocabulary("venv virtualenv py_compile compileall build ensurepip")
_RELEASE_WORDS = ("release", "publish", "deploy", "scm", "git", "exec", "run", "tag", "push", "version")


def _linter(call: Call) -> Findings:
    fixing = {"--fix", "--write", "--in-place", "--autocorrect", "--write-changes"}
    fixing |= {"-w"} if call.name in ("prettier", "gofmt", "goimports", "shfmt", "codespell") else set()
    fixing |= {"-i"} if call.name in ("clang-format", "autopep8", "yapf") else set()
    if fixing.intersection(call.arguments):
        return WRITES
    return UNKNOWN.when(call.name != "shellcheck")


def _formatter(call: Call) -> Findings:
    return UNKNOWN if {"--check", "--check-only", "--diff", "-c", "-"}.intersection(call.arguments) else WRITES


def _ruff(call: Call) -> Findings:
    if call.arguments[:1] == ("format",):
        return _formatter(call)
    return (
        WRITES if {"--fix", "--fix-only"}.intersection(call.arguments) and "--diff" not in call.arguments else UNKNOWN
    )


def _c_compiler(call: Call) -> Findings:
    if call.arguments in (("-v",), ("-dumpversion",)):
        return HARMLESS
    return UNKNOWN if {"-E", "-M", "-MM", "-fsyntax-only", "/dev/null"}.intersection(call.arguments) else WRITES


def _python(call: Call) -> Findings:
    if call.arguments == ("-V",):
        return HARMLESS
    arguments = list(call.arguments)
    while arguments and arguments[0].startswith("-") and arguments[0][1:] in ("u", "B", "I", "E", "s", "O", "W", "X"):
        del arguments[: 2 if arguments[0] in ("-W", "-X") else 1]
    if arguments and arguments[0].startswith("-m") and arguments[0] != "-m":
        arguments[:1] = ["-m", arguments[0][2:]]
    match arguments:
        case ["-m", module, *rest]:
            return _python_module(call, module, rest)
        case ["manage.py", "test" | "check", *_] | ["setup.py", "test" | "build" | "build_ext" | "install", *_]:
            return UNKNOWN
    return UNSEEN


def _python_module(call: Call, module: str, arguments: list[str]) -> Findings:
    if module in _PYTHON_TOOLS:
        return call.run([module, *arguments])
    if module == "json.tool":
        options = parse_options(arguments, "--indent")
        spills = UNKNOWN.when(any(NAMES in operand for operand in options.operands))
        return reading_from(*options.operands[:1]) + writing_to(*options.operands[1:]) + options.doubt + spills
    if module in _PYTHON_BUILDERS:
        return WRITES
    return UNKNOWN if module in ("unittest", "doctest", "http.server", "site", "pydoc") else UNSEEN


def _coverage(call: Call) -> Findings:
    if call.arguments[:1] != ("run",):
        return UNKNOWN
    operands = parse_options(call.arguments[1:], "--source --omit --include --rcfile", ordered=True).operands
    return UNKNOWN + call.run(["python", *(["-m"] if "-m" in call.arguments else []), *operands])


def _node(call: Call) -> Findings:
    if call.arguments == ("-v",):
        return HARMLESS
    if len(call.arguments) == 2 and call.arguments[0] in ("--check", "-c"):
        return HARMLESS
    return UNKNOWN if call.arguments[:1] == ("--test",) else UNSEEN


def _script_language(call: Call) -> Findings:
    if call.arguments == ("-v",):
        return HARMLESS
    options = parse_options(call.arguments, "-e -E -I", attached="-i -M -m -F -r", ordered=True)
    code = "\n".join(options.values("-e -E"))
    return WRITES.when(options.has("-i")) + (UNKNOWN if _is_plain_substitution(code) else UNSEEN)


def _is_plain_substitution(code: str) -> bool:
    """Whether it is one `s/a/b/` that evaluates nothing, the usual stand-in for sed."""
    if len(code) < 4 or code[0] != "s" or code[1] not in "/|#" or not is_literal(code):
        return False
    pieces = code.replace("\\\\", "").replace("\\" + code[1], "").split(code[1])
    return (
        len(pieces) == 4 and set(pieces[3]) <= set("gimsx;") and not any(each in code for each in ("@{", "${\\", "?{"))
    )


def _build_system(call: Call) -> Findings:
    if call.arguments in (("-v",), ("-version",)):
        return HARMLESS
    goals = [argument.lower() for argument in call.arguments if not argument.startswith("-")]
    return UNSEEN if any(word in goal for goal in goals for word in _RELEASE_WORDS) else UNKNOWN


RULES: dict[str, Rule] = {
    **each(f"{_TEST_RUNNERS} {_COMPILERS}", always(UNKNOWN)),
    **each(_LINTERS, _linter),
    **each("black isort rustfmt", _formatter),
    **each("gcc g++ cc c++ clang clang++", _c_compiler),
    **each("mvn gradle sbt dotnet swift bazel mix", _build_system),
    **each("perl ruby", _script_language),
    # Listed so that `--version` and `--help` are understood.
    **each("make php deno pre-commit", always(UNSEEN)),
    "coverage": _coverage,
    "java": lambda call: UNSEEN.when(call.arguments != ("-version",)),
    "node": _node,
    "python": _python,
    "ruff": _ruff,
}
