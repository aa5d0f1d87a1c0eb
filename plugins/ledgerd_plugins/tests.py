"""The `command` grader: the case's own tests, on a copy of the final workspace."""

import msgspec

from ledgerd_contracts import Bench, Case, Evidence, Grade, Grader, GraderClass, Options, Outcome, SetupError, hookimpl
from ledgerd_plugins import rewards

USUAL_SCRIPT = "test.sh"
SHOWN_LINES = 30
NOT_FOUND = 127


class TestsOptions(Options):
    command: str | list[str] | None = None  # Text is given to the shell.


class Tests(Grader[TestsOptions]):
    name = "command"
    version = "1"
    options_type = TestsOptions
    example_options = {"command": "test -s answer.txt"}
    runs_study_code = True
    default_timeout_s = 300

    def __init__(self, options: TestsOptions) -> None:
        super().__init__(options)
        if options.command is not None and not "".join(options.command).strip():
            raise SetupError("`command` is empty, so it would pass everything.", "command")

    def check(self, case: Case) -> None:
        if self.options.command is None and USUAL_SCRIPT not in case.judge and rewards.SCRIPT not in case.judge:
            raise SetupError(f"this case has no judge/{USUAL_SCRIPT}. Add it, or give the grader a `command`.")

    def examine(self, case: Case, evidence: Evidence, bench: Bench) -> Grade:
        for cut in evidence.truncations:
            if cut.part == "files":
                return Grade(Outcome.ERROR, f"The workspace was not kept whole: {cut.detail}.")
        command = self.options.command or ["bash", f"judge/{USUAL_SCRIPT}"]
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        if is_harbor := rewards.SCRIPT in case.judge:
            argv = rewards.collecting(argv if self.options.command else None)
        output = bench.run(argv, evidence.final_text.encode())
        lines = [line.data.decode(errors="replace") for line in output.lines[-SHOWN_LINES:] if line.data.strip()]
        report = lines.pop() if is_harbor and lines and output.exit_code is not None else ""
        said = "\n".join([*lines, *output.stderr.splitlines()[-SHOWN_LINES:]])[-4000:]
        if output.exit_code is None:
            return Grade(Outcome.FAIL, f"The tests were ended: they timed out, or printed without end.\n{said}")
        if is_harbor and report != rewards.NO_REWARD:
            return rewards.grade_of(report, said)
        program = command.split()[0] if isinstance(command, str) else command[0]
        # A program on the PATH is none of the agent's doing.
        if (
            output.exit_code == NOT_FOUND
            and "/" not in program
            and (f"{program}: not found" in said or f"directory: '{program}'" in said)
        ):
            return Grade(Outcome.ERROR, f"The sandbox has no program `{program}`. An `environment` can add it.")
        outcome = Outcome.FAIL if output.exit_code else Outcome.PASS
        reason = f"The tests exited with {output.exit_code}.\n{said}".strip()
        try:
            return msgspec.convert({"outcome": outcome, "reason": reason, "scores": _scores(lines)}, Grade)
        except ValueError as error:
            return Grade(Outcome.ERROR, f"The tests' scores are not valid: {error}.\n{reason}")


def _scores(lines: list[str]) -> object:
    """From a last line such as {"scores": {"coverage": 0.8}}."""
    is_given = lines and lines[-1].replace(" ", "").startswith('{"scores":')
    return msgspec.json.decode(lines[-1])["scores"] if is_given else {}


@hookimpl
def ledgerd_graders() -> list[GraderClass]:
    return [Tests]
