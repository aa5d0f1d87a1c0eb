import ast
from pathlib import Path

import ledgerd_opencode


def test_it_conforms(programs, ledgerd_conformance):
    ledgerd_conformance("opencode")


def test_it_imports_only_the_contracts_from_ledgerd():
    sources = Path(ledgerd_opencode.__file__).parent.glob("*.py")
    nodes = [node for source in sources for node in ast.walk(ast.parse(source.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    packages = {name.partition(".")[0] for name in modules if name.startswith(("ledgerd", "trialctl"))}
    assert packages == {"ledgerd_contracts", "ledgerd_opencode"}
