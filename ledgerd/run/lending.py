"""All that a host can reach."""

from dataclasses import replace
from pathlib import Path

from ledgerd.gateway.line import Line
from ledgerd.run.agents.workplace import Equipment, Workplace
from ledgerd.study.arms import Arm
from ledgerd_contracts import Answer, ModelRequest, Output, Place, Program


def equipment_of(arm: Arm) -> Equipment:
    return Equipment(arm.program, arm.environment, read_only=arm.setup.contained)


def login_files(arm: Arm) -> dict[str, bytes]:
    """Raises OSError."""
    return {arm.host.login_file: Path(arm.login.file).read_bytes()} if arm.login and arm.host.login_file else {}


class Lent:
    def __init__(
        self,
        line: Line | None,
        workplace: Workplace | None,
        home_files: dict[str, bytes] | None = None,
        private: dict[str, object] | None = None,
    ) -> None:
        self.line, self._workplace, self._home_files = line, workplace, home_files or {}
        self.private = private or {}
        self.outputs: list[Output] = []

    async def ask(self, request: ModelRequest) -> Answer:
        if self.line is None:
            raise RuntimeError("this is no paid attempt, so only its programs can make requests")
        return await self.line.ask(request)

    @property
    def place(self) -> Place:
        return self._own_workplace().place

    async def execute(self, program: Program) -> Output:
        if self.line and self.line.closed.is_set():
            return Output([], "", None)
        home_files, self._home_files = {**self._home_files, **program.home_files}, {}
        self.outputs.append(await self._own_workplace().execute(replace(program, home_files=home_files)))
        return self.outputs[-1]

    def _own_workplace(self) -> Workplace:
        if self._workplace is None:
            raise RuntimeError("only a host in agent mode can run programs")
        return self._workplace
