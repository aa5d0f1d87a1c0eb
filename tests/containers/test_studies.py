import pytest

from tests.support.engines import IMAGE

IN_THE_IMAGE = f'[setup]\nimage = "{IMAGE}"'


@pytest.mark.parametrize("kind", ["podman", "remote"])
def test_first(site, engines, kind):
    engine = engines(kind).serve(site)
    study = site.agent_study("env; git log; id; echo new > src/new.txt; echo yes", top=IN_THE_IMAGE)
    site.run("submit", study, "--max-usd", 1)
    assert engine.leftovers() == []
