"""Subcommands that exist to show something."""

from ...findings import (
    ANYTHING,
    HARMLESS,
    LISTS_NAMES,
    NAMES,
    READS,
    SEARCHES,
    UNKNOWN,
    UNSEEN,
    WRITES,
    Findings,
    writing_to,
)
from ..call import Call, Rule, always, each, parse_options


def history(call: Call) -> Findings:
    """The commands that take git's diff options."""
    options = parse_options(call.arguments, "--output -n -S -G -L --grep --author --since --until", attached="-U -O")
    findings = writing_to(*options.values("--output")) + options.doubt + UNSEEN.when(options.has("--ext-diff"))
    shows_file = call.name == "show" and any(":" in operand for operand in options.operands)
    findings += READS.when(shows_file or call.name in ("blame", "annotate"))
    lists_names = call.name == "rev-list" or (call.name == "diff" and options.has("--name-only"))
    return findings.printing(NAMES if lists_names and not options.has("--format --pretty --boundary") else ANYTHING)


def _grep(call: Call) -> Findings:
    options = parse_options(call.arguments, "-e -f -A -B -C -m", attached="-O")
    findings = SEARCHES + options.doubt + UNSEEN.when(options.may_have("-O --open-files-in-pager"))
    return findings.printing(NAMES if options.has("-l -L --name-only --files-with-matches") else ANYTHING)


def _rev_parse(call: Call) -> Findings:
    # It echoes options that it does not know.
    known = "--show-toplevel --git-dir --abbrev-ref --short --verify -q --quiet"
    return LISTS_NAMES.when(parse_options(call.arguments).are_among(known))


def _unless(writing: str, effect: Findings, valued: str = "") -> Rule:
    def rule(call: Call) -> Findings:
        options = parse_options(call.arguments, valued)
        return effect if options.may_have(writing) else options.doubt

    return rule


def _archive(call: Call) -> Findings:
    options = parse_options(call.arguments, "-o --output --format --prefix")
    return writing_to(*options.values("-o --output")) + options.doubt + UNSEEN.when(options.may_have("--exec"))


def _format_patch(call: Call) -> Findings:
    return history(call) if parse_options(call.arguments).has("--stdout") else WRITES


RULES: dict[str, Rule] = {
    **each("log show diff whatchanged shortlog blame annotate rev-list range-diff", history),
    **each("diff-tree diff-index diff-files", history),
    **each("status ls-tree show-ref show-branch for-each-ref name-rev cherry count-objects var", always(HARMLESS)),
    **each("check-ignore check-attr check-ref-format check-mailmap patch-id stripspace version", always(HARMLESS)),
    **each("verify-commit verify-tag verify-pack", always(HARMLESS)),
    **each("ls-files merge-base describe", always(LISTS_NAMES)),
    "archive": _archive,
    "cat-file": always(READS),
    "format-patch": _format_patch,
    "fsck": _unless("--lost-found", UNKNOWN),
    "grep": _grep,
    "hash-object": _unless("-w", UNKNOWN, "-t"),
    "help": _unless("-w --web -i --info", UNKNOWN),
    "ls-remote": _unless("-u --upload-pack --exec", UNSEEN),
    "rev-parse": _rev_parse,
}
