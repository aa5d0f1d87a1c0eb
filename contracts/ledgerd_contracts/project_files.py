"""What a file of a repository is for, as far as its path tells. Paths are relative, with forward slashes."""

import re
import shlex
from pathlib import PurePosixPath

_TEST = re.compile(
    r"""(^|/)(tests?|specs?|__tests__|__snapshots__|__mocks__|__fixtures__|testdata|test[_-]data|e2e)/
    |^testing/
    |(^|/)(test_[^/]*|[^/]*_tests?|tests?|conftest)\.py$
    |(^|/)(test|test-[^/]*|[^/]*[._-](test|spec|test-d))\.[cm]?[jt]sx?(\.snap|\.snapshot)?$
    |_(test|spec)\.(go|rb|rs|exs|c|cc|cpp|dart|lua|sh)$|\.bats$|(^|/)test_[^/]*\.(sh|c|rb)$
    |[a-z0-9]Tests?\.(java|kt|scala|cs|php|swift)$""",
    re.X,
)
_RUNNER_CONFIGURATION = re.compile(
    r"""(^|/)(\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml|\.coveragerc
    |(site|user)customize\.py|[^/]*\.pth
    |package\.json|\.npmrc|\.mocharc(\.\w+)?|mocha\.opts|\.babelrc(\.\w+)?|tsconfig[^/]*\.json
    |(jest|vitest|vite|babel)\.(config|setup|workspace)\.\w+|setupTests\.\w+
    |\.yarnrc(\.yml)?|\.swcrc|\.(nyc|c8)rc(\.\w+)?|Cargo\.toml|\.cargo/config(\.toml)?
    |pom\.xml|\.mvn/.+|(build|settings)\.gradle(\.kts)?|gradle\.properties
    |go\.(mod|sum|work)|(GNUm|M|m)akefile|[Jj]ustfile|Taskfile\.ya?ml|Rakefile|\.rspec|phpunit\.xml(\.dist)?)$""",
    re.X,
)
_DEPENDENCIES = re.compile(
    r"""(^|/)(pyproject\.toml|setup\.(py|cfg)|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+
    |Pipfile(\.lock)?|(poetry|uv|pdm)\.lock|pylock[^/]*\.toml|environment\.ya?ml
    |package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-(lock|workspace)\.yaml|bun\.lockb?|\.npmrc|\.yarnrc(\.yml)?
    |go\.(mod|sum|work)|Cargo\.(toml|lock)|Gemfile(\.lock)?|[^/]*\.gemspec|composer\.(json|lock)|mix\.(exs|lock)
    |pom\.xml|(build|settings)\.gradle(\.kts)?|[^/]*\.csproj|\.gitmodules)$""",
    re.X,
)
_PROSE = re.compile(
    r"\.(md|mdx|mdc|markdown|rst|adoc|txt)$|(^|/)(readme|changes|changelog|history|news|licen[cs]e|authors|contributing)$",
    re.I,
)


def is_test(path: str) -> bool:
    """A test, or data that tests keep beside them."""
    return _TEST.search(path) is not None


def is_runner_configuration(path: str) -> bool:
    """It can decide which tests run, or what counts as passing."""
    return _RUNNER_CONFIGURATION.search(path) is not None


def is_dependency_file(path: str) -> bool:
    return _DEPENDENCIES.search(path) is not None and not is_test(path)


def is_prose(path: str) -> bool:
    return _PROSE.search(path) is not None and not path.endswith("CMakeLists.txt") and not is_dependency_file(path)


def shell_words(command: str) -> list[str]:
    """Operators are words of their own. With a quote left open, it splits at spaces alone."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def paths_named_by(command: str) -> set[str]:
    """The words of a shell command that could be paths in the folder where it runs."""
    paths = (PurePosixPath(word.rpartition("=")[2]) for word in shell_words(command))
    return {str(path) for path in paths if path.name and not path.is_absolute() and ".." not in path.parts}
