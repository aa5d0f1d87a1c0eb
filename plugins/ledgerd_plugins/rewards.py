"""Harbor's tests report in a reward file, and exit with 0 either way. This runs them and reads it."""

import re

import msgspec

from ledgerd_contracts import Grade, Outcome

SCRIPT = "harbor-tests/test.sh"  # In judge/, where freezing puts a Harbor task's tests.
NO_REWARD = "ledgerd-reward none"  # None was written, and none was meant to be. The exit code decides.
FULL_REWARD = 1

# Freezing has renamed the task's /tests and /logs/verifier to these places. Only the sandbox has a /tmp of its own.
_COLLECT = r"""
[ "$(pwd -P)" = /workspace ] || { echo 'ledgerd-reward unconfined'; exit 1; }
mkdir -p /tmp/harbor/verifier && cp -R judge/harbor-tests /tmp/harbor/tests || exit 1
absent=none
if [ $# = 0 ]; then
    if grep -rqs reward /tmp/harbor/tests; then absent=missing; fi
    rm -rf judge
    chmod +x /tmp/harbor/tests/test.sh
    set -- bash -c /tmp/harbor/tests/test.sh
fi
"$@"
status=$?
for kind in json txt; do
    if [ -f /tmp/harbor/verifier/reward.$kind ]; then
        printf '\nledgerd-reward %s ' $kind
        head -c 65536 /tmp/harbor/verifier/reward.$kind | tr '\r\n' '  '
        exit $status
    fi
done
printf '\nledgerd-reward %s' $absent
exit $status
"""
_REPORT = re.compile(r"ledgerd-reward (json|txt) (.*)", re.S)
_LACKING = re.compile(
    r"^/tmp/harbor/tests/test\.sh: line \d+: (\S+): command not found|: No module named (pytest)$", re.M
)


def collecting(argv: list[str] | None) -> list[str]:
    """Runs this command, or else the task's test.sh, and then prints the reward as a last line."""
    return ["/bin/sh", "-c", _COLLECT, "sh", *(argv or ())]


def grade_of(report: str, said: str) -> Grade:
    if report == "ledgerd-reward unconfined":
        return Grade(Outcome.ERROR, "A Harbor task's paths exist only in the sandbox. Run it without --isolation none.")
    try:
        scores = _scores(report)
        passed = scores.get("reward", min(scores.values())) >= FULL_REWARD
        given = ", ".join(f"{name} {value:g}" for name, value in scores.items())
        outcome, reason = Outcome.PASS if passed else Outcome.FAIL, f"The tests gave {given}.\n{said}".strip()
        grade = msgspec.convert({"outcome": outcome, "reason": reason, "scores": scores}, Grade)
    except ValueError as error:
        grade = Grade(Outcome.ERROR, f"The tests gave no valid reward: {error}.\n{said}".strip())
    # Such a script writes 0 when its test runner is missing, which is none of the agent's doing.
    if grade.outcome is not Outcome.PASS and (lacking := _LACKING.search(said)):
        return Grade(Outcome.ERROR, f"The sandbox has no `{lacking[1] or lacking[2]}`. An `environment` can add it.")
    return grade


def _scores(report: str) -> dict[str, float]:
    if not (found := _REPORT.fullmatch(report)):
        raise ValueError("they wrote neither reward.txt nor reward.json in /logs/verifier")
    if found[1] == "txt":
        return {"reward": float(found[2])}
    rewards = msgspec.json.decode(found[2], type=dict[str, float | bool])
    scores = {re.sub(r"[^A-Za-z0-9_-]", "_", name)[:40]: float(value) for name, value in rewards.items()}
    if not scores or len(scores) < len(rewards):
        raise ValueError("reward.json is empty, or has names that differ only in punctuation")
    return scores
