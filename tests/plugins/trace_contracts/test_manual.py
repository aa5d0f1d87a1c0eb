import re
from pathlib import Path

from ledgerd_plugins.trace_contracts import lint, load

MANUAL = (Path(__file__).resolve().parents[3] / "docs" / "contracts.md").read_text()


def examples(language):
    found = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    assert found
    return found


def test_the_example_contracts_are_clean():
    assert all(lint(load(text)) == [] for text in examples("toml"))


def test_the_python_examples_run():
    for code in examples("python"):
        exec(code, {})
