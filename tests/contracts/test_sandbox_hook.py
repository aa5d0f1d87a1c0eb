"""A sandbox written for the first form of `ledgerd_sandboxes` keeps working. Never change it to make this pass."""

from tests.support.agents import ASK

PLUGIN = """
import shutil
from pathlib import Path

from ledgerd_contracts import Sandbox, hookimpl


class Boxed(Sandbox):
    name = "boxed"
    has_own_network = True

    def unavailable(self):
        return None

    def inside(self, folder):
        return f"/box/{folder.name}"

    def command(self, confinement, argv):
        words = [shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1"]
        words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        system = map(Path, ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"])
        shared = {*system, *confinement.shared}
        for path in sorted(each for each in shared if shared.isdisjoint(each.parents)):
            words += ["--ro-bind-try", str(path), str(path)]
        for option, folders in (("--bind", confinement.writable), ("--ro-bind", confinement.unwritable)):
            for folder in folders:
                words += [option, str(folder), self.inside(folder)]
        return [*words, "--remount-ro", "/", "--chdir", "/", "--", *argv]


@hookimpl
def ledgerd_sandboxes():
    return [Boxed]
"""
AGENT = f"""{ASK}
open("answer.txt", "w").write(ask(sys.stdin.read()))
print(os.getcwd(), os.environ["HOME"], os.path.exists("judge"))
"""
ARMS = '[arms.control]\n[arms.candidate]\ninstructions = "Be brief."'
GRADERS = """
[graders.tests]
plugin = "command"
command = "pwd | grep ^/box/ && test -s judge/answer.txt && test -s README.md && grep -x yes answer.txt"
"""


def test_it_runs_an_agent_and_a_command_grader(site, provider, sandbox):
    site.install_plugin("boxed", PLUGIN)
    site.configure(top='sandbox = "boxed"')
    provider.replies({"if_prompt": "Be brief.", "text": "yes"}, {"text": "no"})
    study = site.agent_study(AGENT, arms=ARMS, graders=GRADERS, program="python3")
    site.run("submit", study, "--max-usd", 1)
    assert {each["unit"]: each["passed"] for each in site.json("show", study)} == {
        "one/control/1": False,
        "one/candidate/1": True,
    }
    assert site.evidence()["final_text"] == "/box/workspace /box/home False"
