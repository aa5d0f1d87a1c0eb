"""Reuse, when an image's name comes to mean another one."""

from tests.containers.test_studies import ASK


def test_a_round_stops_before_it_pays_for_what_it_said_that_it_would_reuse(site, podman):
    def explore(seed, code=0):
        top = f'seed = {seed}\n[setup]\nimage = "{name}"'
        return site.run("explore", site.agent_study(f"{ASK}; echo yes", top=top), "--max-usd", 1, code=code).stderr

    podman.add_image(name := "localhost/tests/explored", "ENV VERSION=first")
    explore(0)
    assert "will reuse 1 result" in explore(1)
    podman.add_image(name, "ENV VERSION=second")
    assert "Fewer earlier results can be reused than was said" in explore(2, code=3)
    assert len(site.provider.seen) == 2
    assert "paid for again, since the container image has changed" in explore(2)
    assert len(site.provider.seen) == 4
