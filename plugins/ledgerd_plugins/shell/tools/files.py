"""Programs that list, create, change or remove files."""

from ..findings import (
    ANYTHING,
    HARMLESS,
    LISTS_NAMES,
    NAME,
    NAMES,
    UNKNOWN,
    UNSEEN,
    WRITES,
    Findings,
    is_literal,
    may_be_option,
    reading_from,
    writing_to,
)
from .call import Call, Rule, always, each
from .options import parse_options


def _ls(call: Call) -> Findings:
    return LISTS_NAMES.when(parse_options(call.arguments).are_among("-1 -a -A -t -r -d -S"))


def _path_part(call: Call) -> Findings:
    return HARMLESS.printing(ANYTHING if any(map(may_be_option, parse_options(call.arguments).operands)) else NAME)


def _dd(call: Call) -> Findings:
    findings = HARMLESS
    for argument in call.arguments:
        key, _, value = argument.partition("=")
        findings += writing_to(value).when(key == "of") + reading_from(value).when(key == "if")
        findings += UNKNOWN.when(not is_literal(key))
    return findings


def _file(call: Call) -> Findings:
    options = parse_options(call.arguments, "-m -f -F -e -P")
    return WRITES if options.may_have("-C --compile") else options.doubt


def _mktemp(call: Call) -> Findings:
    options = parse_options(call.arguments, "-p --suffix")
    return WRITES.when(not options.has("-u --dry-run")).printing(f"/{NAME}")


def _patch(call: Call) -> Findings:
    options = parse_options(
        call.arguments, "-p -i --input -d --directory -o --output -r --reject-file -B -D -F -V -Y -z"
    )
    return (
        options.doubt if options.has("--dry-run") and not options.may_have("-o --output -r --reject-file") else WRITES
    )


def _rsync(call: Call) -> Findings:
    options = parse_options(call.arguments, "-e --rsh -f --filter --exclude --include -T -B -M")
    if not options.has("-n --dry-run --list-only"):
        return WRITES
    plain = "-n --dry-run --list-only -a -v -r -z -h -i -c -u -P --delete --exclude --include --progress --stats"
    return UNKNOWN.when(not options.are_among(plain) or any(":" in operand for operand in options.operands))


def _split(call: Call) -> Findings:
    return WRITES + UNSEEN.when(parse_options(call.arguments).may_have("--filter"))


def _seq(call: Call) -> Findings:
    return HARMLESS.printing(ANYTHING if any(map(may_be_option, call.arguments)) else NAMES)


RULES: dict[str, Rule] = {
    **each("rm rmdir mv cp ln link unlink mkdir touch chmod chown chgrp chattr setfacl install", always(WRITES)),
    **each("truncate shred fallocate mkfifo mknod rename dos2unix unix2dos apply_patch applypatch", always(WRITES)),
    **each("stat du df dir vdir eza exa lsattr getfacl namei pathchk", always(HARMLESS)),
    **each("basename dirname realpath readlink", _path_part),
    **each("split csplit", _split),
    "dd": _dd,
    "file": _file,
    "ls": _ls,
    "mktemp": _mktemp,
    "patch": _patch,
    "rsync": _rsync,
    "seq": _seq,
}
