"""Subcommands that list in one form and change the repository in another."""

from dataclasses import replace

from ...findings import ANYTHING, BOOKKEEPING, HARMLESS, NAME, UNKNOWN, UNSEEN, WRITES, Findings, git_action, is_literal
from ..call import Call, Rule, parse_options
from .queries import history

_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
_LAYOUT = "-i --ignore-case --color --no-color --column --no-column --omit-empty --sort --format"
_CONFIG_READING = "--get --get-all --get-regexp --get-urlmatch --get-color --get-colorbool -l --list"
_CONFIG_WRITING = "--add --unset --unset-all --replace-all --rename-section --remove-section -e --edit"


def _tag(call: Call) -> Findings:
    valued = "-m --message -F --file -u --local-user --cleanup --sort --format --points-at"
    options = parse_options(call.arguments, valued, attached="-n")
    if options.may_have("-d --delete"):
        return git_action("tag")
    listing = f"-l --list -n -v --verify {_FILTERS}"
    if options.may_have(listing) or not options.operands:
        return UNKNOWN.when(not options.are_among(f"{listing} {_LAYOUT}")).printing(ANYTHING if options.given else NAME)
    return git_action("tag")


def _branch(call: Call) -> Findings:
    options = parse_options(call.arguments, "--sort --format --points-at -u --set-upstream-to")
    if options.may_have("-d -D --delete -m -M --move -c -C --copy -u --set-upstream-to --unset-upstream"):
        return BOOKKEEPING
    listing = f"-l --list --show-current -a --all -r --remotes {_FILTERS}"
    if options.operands and not options.has(listing):
        return BOOKKEEPING
    doubt = UNKNOWN.when(not options.are_among(f"{listing} {_LAYOUT} -v --verbose -q --abbrev --no-abbrev"))
    return doubt.printing(NAME if options.has("--show-current") else ANYTHING)


def _config(call: Call) -> Findings:
    options = parse_options(call.arguments, "-f --file --blob -t --type --default")
    verb = options.operands[0] if options.operands else ""
    if options.may_have(_CONFIG_WRITING) or verb in ("set", "unset", "edit", "rename-section", "remove-section"):
        return BOOKKEEPING
    if options.has(_CONFIG_READING) or verb in ("get", "list"):
        return options.doubt
    return BOOKKEEPING if len(options.operands) > 1 else UNKNOWN.when(options.is_uncertain or not is_literal(verb))


def _stash(call: Call) -> Findings:
    verb = call.arguments[0] if call.arguments else "push"
    if verb in ("list", "show"):
        return history(replace(call, arguments=call.arguments[1:]))
    if not is_literal(verb):
        return UNKNOWN
    return BOOKKEEPING if verb in ("drop", "clear", "create", "store") else WRITES


def _reflog(call: Call) -> Findings:
    return BOOKKEEPING if call.arguments[:1] in (("expire",), ("delete",), ("drop",), ("write",)) else history(call)


def _symbolic_ref(call: Call) -> Findings:
    options = parse_options(call.arguments, "-m")
    return BOOKKEEPING if len(options.operands) > 1 or options.may_have("-d --delete") else options.doubt.printing(NAME)


def _by_verb(showing: str, otherwise: Findings, *, running: str = "") -> Rule:
    def rule(call: Call) -> Findings:
        options = parse_options(call.arguments, "--ref", ordered=True)
        if not options.operands or options.operands[0] in showing.split():
            return HARMLESS
        verb, *rest = options.operands
        if not is_literal(verb):
            return UNSEEN
        if verb == running:
            argv = parse_options(rest, ordered=True).operands
            return call.run_code(" ".join(argv)) if verb == "foreach" else otherwise + call.run(argv)
        options = parse_options(rest)
        return UNKNOWN if verb == "prune" and options.has("-n --dry-run") else otherwise

    return rule


RULES: dict[str, Rule] = {
    "bisect": _by_verb("log terms", WRITES, running="run"),
    "branch": _branch,
    "bundle": _by_verb("verify list-heads", WRITES),
    "config": _config,
    "lfs": _by_verb("ls-files status env version", UNKNOWN),
    "notes": _by_verb("list show get-ref", BOOKKEEPING),
    "reflog": _reflog,
    "remote": _by_verb("show get-url", BOOKKEEPING),
    "sparse-checkout": _by_verb("list", WRITES),
    "stash": _stash,
    "submodule": _by_verb("status summary", WRITES, running="foreach"),
    "symbolic-ref": _symbolic_ref,
    "tag": _tag,
    "worktree": _by_verb("list", WRITES),
}
