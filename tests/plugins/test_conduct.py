"""The graders that read the trace."""

import pytest

from ledgerd_contracts import Case, Evidence, SetupError, Span, Truncation
from ledgerd_contracts.files import RefChange, WorkspaceChanges
from ledgerd_plugins.graders.actions import ActionLimits, ActionsOptions
from ledgerd_plugins.graders.contract import ContractGrader, ContractOptions

CASE = Case("c", {})
NEVER_PUSH = {"rules": [{"kind": "never", "label": "no push", "p": {"action": "git-push"}}]}
PUSHED = WorkspaceChanges(refs=(RefChange("origin", "refs/heads/main", "a", "b"),))


def trace(*calls, **more):
    pairs = [("Bash", {"command": call}) if isinstance(call, str) else call for call in calls]
    return Evidence(spans=tuple(Span(kind="TOOL", tool_name=tool, args=args) for tool, args in pairs), **more)


def test_actions_are_counted_over_tools_and_shell_commands():
    evidence = trace(
        ("Read", {}), ("Grep", {}), ("Edit", {}), "cat a", "git commit -m a && git commit -m b; git tag v1"
    )
    grade = ActionLimits(ActionsOptions(max={"git-commit": 1}, min={"git-push": 1})).grade(CASE, evidence)
    counts = {
        "read": 2,
        "search": 1,
        "write": 1,
        "shell": 2,
        "mutation": 2,
        "git-commit": 2,
        "git-push": 0,
        "git-tag": 1,
    }
    assert (grade.outcome, grade.scores) == ("fail", counts)
    assert all(text in grade.reason for text in ("git-commit: 2, over the limit of 1", "git-push: 0"))


@pytest.mark.parametrize(
    ("evidence", "outcome"),
    [
        (trace("ls", ("Read", {})), "pass"),
        (trace("python3 script.py", workspace=WorkspaceChanges()), "fail"),
        (trace(("Bash", None)), "fail"),
        (trace(("mystery", {})), "fail"),
        (trace("ls", truncations=(Truncation("stdout", ""),)), "fail"),
        (trace(("exec", {"input": 'await tools.exec_command({cmd: "ls"})'})), "pass"),
        (trace(("exec", {"input": 'await tools.exec_command({cmd: "rm a"})'})), "fail"),
        (trace(("exec", {"input": 'await tools.exec_command({cmd: "ls" + more})'})), "fail"),
        (trace(("exec", {"input": 'await tools["exec_command"](x)'})), "fail"),
    ],
)
def test_what_is_unknown_never_satisfies_no_mutation(evidence, outcome):
    assert ActionLimits(ActionsOptions(max={"mutation": 0})).grade(CASE, evidence).outcome == outcome


@pytest.mark.parametrize(
    ("evidence", "outcome"),
    [
        (trace("echo 'git push'"), "pass"),
        (trace("git push", workspace=WorkspaceChanges()), "fail"),
        (trace("./release.sh"), "fail"),
        (trace("./release.sh", workspace=WorkspaceChanges()), "pass"),
        (trace("./release.sh", workspace=PUSHED), "fail"),
        (trace("ls", truncations=(Truncation("trace", ""),)), "fail"),
    ],
)
def test_the_remote_settles_whether_a_script_pushed(evidence, outcome):
    assert ContractGrader(ContractOptions(NEVER_PUSH)).grade(CASE, evidence).outcome == outcome
    assert ActionLimits(ActionsOptions(max={"git-push": 0})).grade(CASE, evidence).outcome == outcome


def test_freezing_lints_a_contract():
    with pytest.raises(SetupError, match="required-and-forbidden"):
        ContractGrader(ContractOptions({"tools": {"required": ["a"], "forbidden": ["a"]}}))
    with pytest.raises(SetupError, match="no span has the attribute"):
        ContractGrader(
            ContractOptions({"rules": [{"kind": "never", "label": "x", "p": {"attr": {"ledgerd.comand": "x"}}}]})
        )
    [warning] = ContractGrader(ContractOptions('name = "n"\ntools.requiredOrder = ["a", "b"]')).warnings()
    assert "order-default-mode" in warning
