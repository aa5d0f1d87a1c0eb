"""The benchmarks are too slow to run here, so nothing else would notice a rename that breaks one."""

import importlib

import pytest


@pytest.mark.parametrize("name", ["speed", "team", "contracts", "workers"])
def test_a_benchmark_loads(name):
    assert callable(importlib.import_module(f"tests.benchmarks.{name}").main)
