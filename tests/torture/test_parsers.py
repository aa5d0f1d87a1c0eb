import subprocess
import sys

import pytest

from tests.support.manual import ROOT
from tests.torture.mutation import with_a_value_changed
from tests.torture.parsers import SEEDS, TARGETS

FUZZ_S = 60


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_changed_seeds(name, chance):
    seeds = SEEDS[TARGETS[name]]
    for _ in range(100):
        seed = chance.choice(seeds)
        at = chance.randrange(len(seed) + 1)
        TARGETS[name](with_a_value_changed(seed, chance) or seed[:at] + chance.randbytes(1) + seed[at + 1 :])


@pytest.mark.long
@pytest.mark.timeout(10 * FUZZ_S)
@pytest.mark.parametrize("name", TARGETS)
def test_atheris_finds_nothing(name, tmp_path, chance):
    options = [
        f"-seed={chance.randrange(1, 2**31)}",
        f"-max_total_time={FUZZ_S}",
        "-timeout=20",
        f"-artifact_prefix={tmp_path}/",
    ]
    argv = [sys.executable, "-m", "tests.torture.fuzz", name, tmp_path / "corpus", *options]
    result = subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    said = result.stdout.decode(errors="replace")
    assert result.returncode == 0, said[-4000:]
    print(name, said.splitlines()[-1])
