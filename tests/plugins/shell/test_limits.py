import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledgerd_plugins.shell import classify
from ledgerd_plugins.shell.classification import examine

EXCESSIVE = {
    "long text": "echo " + "a" * 1_000_000,
    "many commands": "ls;" * 10_000,
    "subshells": "( " * 1_000 + "ls" + " )" * 1_000,
    "substitutions": "echo " + '"$(echo ' * 5_000 + ')"' * 5_000,
    "defaults": "echo " + "${a:-" * 5_000 + "}" * 5_000,
    "arrays": "a=(" * 5_000,
    "wrappers": "env " * 1_000 + "ls",
    "evals": "eval " * 1_000 + "ls",
    "doubling variable": "a=xx;" + "a=$a$a;" * 100,
    "doubling functions": "f0() { ls; };" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }};" for n in range(40)) + "f40",
    "nested loops": "for a in 1 2 3 4 5 6 7 8; do " * 12 + "ls;" + " done;" * 12,
    "braces": "echo " + "{a,b}" * 40,
    "null byte": "ls\0",
}
FRAGMENTS = (
    "ls rm git tag sed awk find xargs env bash eval tar curl read export for in do done if then fi case esac while "
    "function time -c -i -exec -- - a x=1 $x ${x ${x:- $( $(( ( ) (( )) { } [[ ]] [ ] ; ;; & && | < > >& << <<< <( "
    "' \" ` \\ # * , {a,b} $' é \ud800"
)


@pytest.mark.parametrize("name", EXCESSIVE)
def test_input_past_a_limit_is_unknown_and_may_hide_git(name):
    result = classify(EXCESSIVE[name])
    assert (result.effect, result.git_may_hide) == ("unknown", True)


def test_large_ordinary_input_is_understood():
    assert classify("cat > a <<'EOF'\n" + "a line of text\n" * 50_000 + "EOF").effect == "mutates"
    assert classify("ls && " * 1_000 + "git push").git == ["push"]
    assert classify("ls" + " | cat" * 100).effect == "read-only"


def test_an_empty_command_is_read_only():
    assert classify("").effect == classify(" \n").effect == "read-only"


def test_random_text_does_not_need_the_last_resort_handler():
    generator = random.Random(0)
    pieces = [*FRAGMENTS.split(), "\n"]
    for _ in range(5_000):
        examine("".join(each + generator.choice(("", " ", " ")) for each in generator.choices(pieces, k=6)))


def test_threads_get_the_answers_of_a_single_caller():
    commands = ["ls | wc -l", "F=-i; sed $F p a", "F=-n; sed $F p a", "bash -c 'git push'", "echo '"] * 100
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(classify, commands)) == [classify(command) for command in commands]
