"""Subcommands that change the repository or the working tree, unless it is a dry run."""

from ...findings import BOOKKEEPING, UNKNOWN, UNSEEN, WRITES, Findings, git_action
from ..call import Call, Options, Rule, always, each, parse_options

_COMMIT_VALUED = (
    "-m --message -F --file -C --reuse-message -c --reedit-message -t --template --author --date --fixup --squash "
    "--cleanup --trailer --pathspec-from-file"
)
_RUNNING = "--upload-pack --receive-pack --exec"


def _is_dry(options: Options, dry: str = "-n --dry-run") -> bool:
    return options.has(dry) and not options.may_have("--no-dry-run")


def _unless_dry(effect: Findings, valued: str = "", dry: str = "-n --dry-run") -> Rule:
    def rule(call: Call) -> Findings:
        options = parse_options(call.arguments, valued)
        runs = UNSEEN.when(options.has(_RUNNING))
        return runs + (options.doubt if _is_dry(options, dry) else effect)

    return rule


def _commit(call: Call) -> Findings:
    options = parse_options(call.arguments, _COMMIT_VALUED, attached="-S -u")
    # The options that choose a format for the status imply --dry-run.
    return options.doubt if _is_dry(options, "--dry-run --short --porcelain --long") else git_action("commit")


def _apply(call: Call) -> Findings:
    options = parse_options(call.arguments, "-p -C --exclude --include --directory")
    if options.has("--check --stat --numstat --summary") and not options.may_have("--apply"):
        return options.doubt + UNKNOWN.when(options.may_have("--no-check --no-stat --build-fake-ancestor"))
    return BOOKKEEPING if options.has("--cached") else WRITES


def _checkout(call: Call) -> Findings:
    options = parse_options(call.arguments, "-b -B -c -C --create --force-create")
    # A new branch with no starting point leaves the files as they are.
    only_branches = options.has("-b -B -c -C --create --force-create") and not options.operands
    return BOOKKEEPING if only_branches and not options.may_have("-f --force --discard-changes") else WRITES


def _reset(call: Call) -> Findings:
    return WRITES if parse_options(call.arguments).may_have("--hard --merge --keep") else BOOKKEEPING


def _restore(call: Call) -> Findings:
    options = parse_options(call.arguments, "-s --source")
    return BOOKKEEPING if options.has("-S --staged") and not options.may_have("-W --worktree") else WRITES


def _rm(call: Call) -> Findings:
    return _unless_dry(BOOKKEEPING if parse_options(call.arguments).has("--cached") else WRITES)(call)


def _rebase(call: Call) -> Findings:
    options = parse_options(call.arguments, "-x --exec --onto -s --strategy -X --strategy-option")
    return sum(map(call.run_code, options.values("-x --exec")), WRITES)


def _fetch(call: Call) -> Findings:
    # Even a dry run stores the objects that it downloads.
    return _unless_dry(BOOKKEEPING, dry="--dry-run")(call) + UNKNOWN


def _update_ref(call: Call) -> Findings:
    operands = parse_options(call.arguments, "-m").operands
    return git_action("tag") if operands and operands[0].startswith("refs/tags/") else BOOKKEEPING


RULES: dict[str, Rule] = {
    **each("add stage prune", _unless_dry(BOOKKEEPING, "--chmod --expire")),
    **each("checkout switch", _checkout),
    **each("merge pull cherry-pick revert am clone init checkout-index read-tree merge-file", always(WRITES)),
    **each("gc repack pack-refs update-index write-tree commit-tree mktree mktag replace rerere", always(BOOKKEEPING)),
    **each("filter-branch filter-repo", always(WRITES + UNSEEN)),
    "apply": _apply,
    "clean": _unless_dry(WRITES, "-e --exclude"),
    "commit": _commit,
    "fetch": _fetch,
    "merge-tree": always(UNKNOWN),
    "mv": _unless_dry(WRITES),
    "push": _unless_dry(git_action("push"), "-o --push-option --repo --receive-pack --exec"),
    "rebase": _rebase,
    "reset": _reset,
    "restore": _restore,
    "rm": _rm,
    "update-ref": _update_ref,
}
