"""An instance of the environment, with variables, bounded output and a route to the gateway for its programs."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from aiohttp import web

from ledgerd.allowlist import Allowlist
from ledgerd.config import Toolchain
from ledgerd.environments.limits import default_limits, limit_failure
from ledgerd.environments.outbound import Outbound, Unrestricted
from ledgerd.environments.output_capture import Capture
from ledgerd.environments.programs import SYSTEM_PATH, InstalledProgram, ProgramProblem
from ledgerd.environments.proxy import Proxy, certificate_settings
from ledgerd.environments.selection import RunEnvironment
from ledgerd_contracts import Cause, Failure, Output, Place, Program
from ledgerd_contracts.environments import AgentProgram, Command, Entry, Requirements, Root
from ledgerd_contracts.images import Limits
from ledgerd_contracts.network import Contact

VENV = ".venv"  # In the home.
SCRIPT_TIMEOUT_S = 1800
KILLED = 137
GIT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Agent"), ("EMAIL", "agent@example.invalid"))
}
# A fixed date gives the same files the same commit, so that a stored workspace can be rebuilt from its changes.
_FOR_SCRIPTS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_AUTHOR_DATE": "2026-01-01T00:00:00Z",
    "GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z",
    **GIT_IDENTITY,
}

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class InstanceSpec:
    program: InstalledProgram | None = None
    toolchain: Toolchain = field(default_factory=Toolchain)
    read_only: bool = False
    image: str | None = None
    has_venv: bool = False
    hidden: Sequence[Path] = ()
    network: bool = False  # The machine's own, for a set-up.
    allowlist: Allowlist | None = None  # Hosts that its programs reach through a proxy.
    limits: Limits | None = field(default_factory=Limits)  # The study's own, over our defaults. None: not even those.
    npm_package: str | None = None  # Of the program.
    user: str | None = None
    entrypoint: bool = False


async def _no_gateway(request: web.BaseRequest) -> web.StreamResponse:
    return web.Response(status=404)


class EnvironmentInstance:
    def __init__(
        self, environment: RunEnvironment, spec: InstanceSpec, gateway: Handler | None = None, token: str = ""
    ) -> None:
        self._environment, self._spec, self._token = environment, spec, token
        self._is_container, allowlist = environment.backend.runs_images, spec.allowlist
        # The engine's machine may be far from the user's proxy and package index, so a set-up reaches them from here.
        if spec.network and self._is_container:
            allowlist = Unrestricted.for_settings(spec.toolchain.variables.values())
        self._server = web.Server(gateway or _no_gateway, access_log=None) if gateway or allowlist else None
        self._proxy = Proxy(Outbound(allowlist), self._server) if allowlist and self._server else None
        self._toolchain = spec.toolchain.over(certificate_settings()) if spec.allowlist else spec.toolchain
        self._listeners: list[asyncio.Task[asyncio.Server]] = []
        self._accepting: set[asyncio.Task[object]] = set()
        self.process: Capture | None = None  # The latest program's.
        self.home_files: set[str] = set()  # All that its programs were given.
        self.own_names: Sequence[str] = ()  # Further names of its own loopback, which the proxy cannot reach.
        self.on_output: Callable[[], None] = lambda: None
        # Hears of a limit, or of the instance's loss. Without it, what is not the program's own doing raises OSError.
        self.on_failure: Callable[[Failure], None] | None = None

    async def __aenter__(self) -> Self:
        spec, environment, program = self._spec, self._environment, self._agent_program()
        self.limits = spec.limits.over(default_limits(environment.backend.capacity())) if spec.limits else Limits()
        shared = [
            *map(Path, self._toolchain.mounts),
            *(program.installation if program and not self._is_container else ()),
        ]
        # The probe and a contained agent need only the programs that an image has.
        prepared = environment.images.get(spec.image or next(iter(environment.images), ""))
        requirements = Requirements(
            image=prepared.name if prepared else spec.image,
            empty_workspace=spec.image is None,
            shared=sorted(set(shared)),
            program=program,
            limits=self.limits,
            user=spec.user,
            entrypoint=spec.entrypoint,
            hidden=[*self._environment.secrets, *spec.hidden],
            network=spec.network,
            read_only=spec.read_only,
            serve_gateway=self._serve if self._server else None,
            serve_connection=self._serve_connection if self._server else None,
        )
        self.backend = await self._environment.backend.start(requirements)
        if self._proxy:
            self._proxy.port = self.backend.gateway_port
        return self

    async def __aexit__(self, *_: object) -> None:
        for server in await asyncio.gather(*self._listeners):
            server.close()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        if self._proxy:
            await self._proxy.close()
        if self._server:
            self._server.pre_shutdown()
            await self._server.shutdown(0.1)
        await self.backend.stop()

    @property
    def place(self) -> Place:
        path, url = self.backend.path, f"http://127.0.0.1:{self.backend.gateway_port}"
        return Place(path("workspace"), path("home"), url, self._token, self._environment.is_sandboxed)

    @property
    def contacts(self) -> tuple[Contact, ...]:
        """The hosts that its programs have asked the proxy for."""
        return self._proxy.contacts if self._proxy else ()

    async def put(self, folder: Root, entries: Iterable[Entry]) -> None:
        await asyncio.to_thread(self.backend.put, folder, entries)

    async def read(self, folder: Root, paths: Iterable[str]) -> dict[str, bytes]:
        """Those that are ordinary files."""
        entries = await asyncio.to_thread(lambda: list(self.backend.take(folder, paths)))
        return {each.path: each.data for each in entries if each.kind == "file" and isinstance(each.data, bytes)}

    async def execute(self, program: Program, timeout_s: float | None = None) -> Output:
        self.process = capture = Capture(program.is_last_line, self.on_output, program.has_answered)
        if program.home_files:
            self.home_files.update(program.home_files)
            await self.put("home", [Entry(name, data=data) for name, data in program.home_files.items()])
        timer = asyncio.get_running_loop().call_later(timeout_s, capture.end) if timeout_s else None
        own = {self._spec.program.path: self.backend.program} if self._spec.program else {}
        argv, had_passed = [own.get(each) or each for each in program.argv], self.backend.passed_limit
        try:
            variables = self._variables() | dict(program.variables)
            for name in ("NO_PROXY", "no_proxy") if self._proxy and self.own_names else ():
                variables[name] = ",".join([variables[name], *self.own_names])
            output = await self._run(argv, variables, program.stdin, capture, is_limited=not had_passed)
        except OSError as error:
            if self.on_failure is None:
                raise
            self.on_failure(Failure(Cause.LAUNCH_FAILED, f"its environment failed: {error}"))
            return capture.output(None)
        finally:
            if timer:
                timer.cancel()
        return (
            self._at_limit(passed, output) if (passed := self.backend.passed_limit) != had_passed and passed else output
        )

    def _at_limit(self, name: str, output: Output) -> Output:
        failure = limit_failure(name, self.limits, self._spec.limits or Limits())
        if self.on_failure:
            self.on_failure(failure)
        elif failure.cause is Cause.DEFAULT_LIMIT:
            raise OSError(failure.detail)
        return replace(
            output, exit_code=KILLED, stderr=f"{output.stderr}\nledgerd ended it: {failure.detail}.".lstrip()
        )

    async def script(self, text: str, *arguments: str, stdin: bytes = b"") -> str:
        """One of our own, with nothing of the study's on its PATH. Gives what it printed. Raises OSError."""
        variables = _FOR_SCRIPTS | {"TMPDIR": self.backend.path("tmp")}
        variables["PATH"] = ":".join([*self.backend.own_programs, *SYSTEM_PATH])
        async with asyncio.timeout(SCRIPT_TIMEOUT_S):
            output = await self._run(["/bin/sh", "-ec", text, "sh", *arguments], variables, stdin, Capture(), False)
        if output.exit_code != 0:
            raise OSError(f"the workspace could not be laid out: {output.stderr.strip()[-500:]}")
        return output.text

    async def _run(
        self, argv: Sequence[str], variables: Mapping[str, str], stdin: bytes, capture: Capture, is_limited: bool
    ) -> Output:
        command = Command(argv, variables, stdin, capture.feed_stdout, capture.feed_stderr, capture.ended, is_limited)
        return capture.output(await self.backend.run(command))

    def _serve(self, listener: socket.socket) -> None:
        if self._server:
            protocol = self._proxy.protocol if self._proxy else self._server
            self._listeners.append(
                asyncio.create_task(asyncio.get_running_loop().create_server(protocol, sock=listener))
            )

    def _serve_connection(self, connection: socket.socket) -> None:
        if self._server:
            protocol = self._proxy.protocol if self._proxy else self._server
            task = asyncio.create_task(asyncio.get_running_loop().connect_accepted_socket(protocol, connection))
            self._accepting.add(task)
            task.add_done_callback(self._accepting.discard)

    def _agent_program(self) -> AgentProgram | None:
        if (program := self._spec.program) is None:
            return None
        try:
            version = program.version() if self._is_container and program.version_arguments else None
        except ProgramProblem as problem:
            raise OSError(str(problem)) from None
        files = (program.with_interpreters(), [*program.needs()])
        return AgentProgram(*files, version, program.version_arguments or (), self._spec.npm_package)

    def _variables(self) -> dict[str, str]:
        program, toolchain, home = self._spec.program, self._toolchain, self.backend.path("home")
        if self._is_container:
            path = [*toolchain.path, *self.backend.variables["PATH"].split(":"), *self.backend.own_programs]
        else:
            programs = [str(each.parent) for each in program.with_interpreters()] if program else []
            path = [*toolchain.path, *(each for each in programs if each not in SYSTEM_PATH), *SYSTEM_PATH]
        venv = {}
        if self._spec.has_venv:
            path.insert(0, f"{home}/{VENV}/bin")
            venv = dict.fromkeys(["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"], f"{home}/{VENV}")
        return {
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            **self.backend.variables,
            "PATH": ":".join(dict.fromkeys(path)),
            "HOME": home,
            "TMPDIR": self.backend.path("tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            **GIT_IDENTITY,
            **venv,
            **toolchain.variables,
            **(self._proxy.variables() if self._proxy else {}),
        }
