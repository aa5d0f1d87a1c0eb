from tests.support.manual import blocks
from tests.support.site import CHAT
from tests.support.tools import program

GRADER, MODEL_HOST, AGENT_HOST, *_ = blocks("docs/plugins.md", "python")


def run_with(site, host):
    study = site.study(
        cases=1,
        host=CHAT.replace('"chat"', f'"{host}"') + "\nmax_usd_per_attempt = 0.1",
        graders='[graders.own]\nplugin = "overlap"',
    )
    site.run("submit", study, "--max-usd", 1)
    return {name: (arm["passed"], arm["failed"]) for name, arm in site.json("report", "study")["arms"].items()}


def test_the_guides_grader_and_model_host_conform_and_run(site, provider):
    site.install_plugin("guide_grader", GRADER)
    site.install_plugin("guide_host", MODEL_HOST)
    for name in ("overlap", "reconsider"):
        site.run("plugin", "check", name)
    assert (run_with(site, "reconsider"), len(provider.seen)) == ({"control": (0, 1), "candidate": (1, 0)}, 4)


def test_the_guides_agent_host_conforms_and_runs(site, sandbox):
    program("curl")
    site.install_plugin("guide_grader", GRADER)
    site.install_plugin("guide_agent", AGENT_HOST)
    site.run("plugin", "check", "curl")
    assert run_with(site, "curl") == {"control": (0, 1), "candidate": (1, 0)}
