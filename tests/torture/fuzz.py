"""Runs atheris on one parser. Arguments: the target's name, a folder for its corpus, and libFuzzer's options."""

import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ledgerd", "ledgerd_plugins", "trialctl"]):
    from tests.torture.mutation import with_a_value_changed
    from tests.torture.parsers import SEEDS, TARGETS


def mutate(data, max_size, seed):
    chance = random.Random(seed)
    changed = with_a_value_changed(data, chance) if chance.random() < 0.6 else None
    return (changed or atheris.Mutate(data, max_size))[:max_size]


target, corpus = TARGETS[sys.argv.pop(1)], Path(sys.argv[1])
corpus.mkdir(exist_ok=True)
for number, seed in enumerate(SEEDS[target]):
    (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup(sys.argv, target, custom_mutator=mutate)
atheris.Fuzz()
