"""Package managers. Their own subcommands are trusted not to run git; a project's scripts are not."""

import re
from dataclasses import dataclass

from ..findings import HARMLESS, UNKNOWN, UNSEEN, WRITES, Findings
from .call import Call, Rule, each, parse_options

_CHECKING_SCRIPT = re.compile(r"(?:test|lint|build|typecheck|type-check|check|format|coverage)(?::[\w:-]+)?")
_RUNNER_VALUED = (
    "-p --python --package --with --from --extra --group --project --directory -n --name --prefix -C --cwd --dir "
    "--filter -w --workspace --env-file"
)


def _run_program(call: Call, arguments: list[str] | tuple[str, ...]) -> Findings:
    options = parse_options(arguments, _RUNNER_VALUED, ordered=True)
    if not options.operands or options.has("-c --call"):
        return UNSEEN
    program, *rest = options.operands
    argv = ["python", "-m", program] if options.has("-m --module") else [program.partition("@")[0] or program]
    # The program may be installed first.
    return UNKNOWN + call.run([*argv, *rest])


@dataclass(frozen=True, slots=True)
class _Manager:
    """Subcommands by what they do. One that is not listed may be a plugin or a script."""

    queries: str = ""
    installs: str = ""
    others: str = ""
    runs_program: str = ""
    has_scripts: bool = False

    def __call__(self, call: Call) -> Findings:
        if call.arguments in (("-v",), ("-V",)):
            return HARMLESS
        arguments = call.arguments[bool(call.arguments and call.arguments[0].startswith("+")) :]
        subcommand, *rest = parse_options(arguments, _RUNNER_VALUED, ordered=True).operands or [""]
        options = parse_options(call.arguments)
        if subcommand in self.queries.split():
            return options.doubt + UNKNOWN.when(options.may_have("--log --log-file --python") or "-w" in rest)
        if subcommand in self.installs.split():
            return UNKNOWN if options.has("--dry-run --check --simulate --help") else WRITES
        if subcommand in self.runs_program.split():
            return _run_program(call, rest)
        if subcommand in self.others.split() or not subcommand:
            return UNKNOWN
        if not self.has_scripts:
            return UNSEEN
        if subcommand in ("run", "run-script"):
            subcommand = next(iter(parse_options(rest, _RUNNER_VALUED).operands), "test")
        if _CHECKING_SCRIPT.fullmatch(subcommand):
            return UNKNOWN
        return UNKNOWN if subcommand in ("jest", "vitest", "tsc", "eslint", "mocha") else UNSEEN


_PIP = _Manager(
    "list show freeze check help",
    "install uninstall download wheel sync",
    "index config cache debug inspect compile tree",
)
_UV = _Manager("version help", "add remove sync lock venv init build", "tree python export cache publish", "run")


def _uv(call: Call) -> Findings:
    if call.arguments[:1] == ("pip",):
        return call.run(call.arguments)
    if call.arguments[:2] == ("tool", "run"):
        return _run_program(call, call.arguments[2:])
    return UNKNOWN if call.arguments[:1] in (("tool",), ("version",)) else _UV(call)


RULES: dict[str, Rule] = {
    **each(
        "npm pnpm yarn bun",
        _Manager(
            "ls list view info why explain outdated root prefix",
            "install i ci add remove rm uninstall update upgrade up dedupe prune link init pack rebuild",
            "t audit config cache search whoami",
            "exec dlx x",
            has_scripts=True,
        ),
    ),
    **each("npx bunx uvx", lambda call: _run_program(call, call.arguments)),
    **each(
        "poetry pipenv pdm pipx",
        _Manager(
            "show list", "install add remove uninstall update lock sync init new build", "check env export", "run"
        ),
    ),
    **each(
        "conda mamba micromamba",
        _Manager("list info", "install create remove update", "env activate deactivate search config", "run"),
    ),
    **each(
        "apt apt-get apt-cache dnf yum apk brew",
        _Manager("list show search policy info depends", "install add remove purge update upgrade autoremove clean"),
    ),
    **each(
        "gem bundle composer",
        _Manager("list show info", "install add require remove uninstall update", "check outdated validate", "exec"),
    ),
    "cargo": _Manager(
        "version",
        "build b add remove install update clean fmt fix new init doc",
        "test t check c clippy bench nextest tree metadata search fetch audit",
    ),
    "go": _Manager("version", "get install fmt", "build test vet list mod env doc clean work"),
    "pip": _PIP,
    "rustup": _Manager("", "install update", "show default toolchain component target"),
    "uv": _uv,
}
