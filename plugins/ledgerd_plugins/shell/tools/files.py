"""Programs that list, create, change or remove files. Archivers write unless told to list, test or print."""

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
from .call import Call, Rule, always, each, parse_options

_TAR_VALUED = "-f --file -C --directory -T --files-from -X --exclude-from --exclude --strip-components"
_TAR_RUNNING = "-I --use-compress-program -F --info-script --to-command --checkpoint-action --rsh-command"
_TAR_PLAIN = (
    "-t --list -d --diff --compare -x --extract --get -c --create -O --to-stdout -v --verbose -z --gzip -j --bzip2 "
    "-J --xz --zstd -a -p -h --wildcards --exclude-vcs"
)


def _tar(call: Call) -> Findings:
    arguments = list(call.arguments)
    if arguments and arguments[0].isalpha():
        # In the old style each letter is an option, and their values follow in order.
        letters, values = arguments[0], iter(arguments[1:])
        arguments = []
        for letter in dict.fromkeys(letters):
            arguments += [f"-{letter}", next(values, "")] if letter in "fCTXIFb" else [f"-{letter}"]
        arguments += values
    options = parse_options(arguments, f"{_TAR_VALUED} {_TAR_RUNNING}")
    findings = UNSEEN.when(options.may_have(_TAR_RUNNING))
    findings += UNKNOWN.when(not options.are_among(f"{_TAR_VALUED} {_TAR_PLAIN}"))
    if options.may_have("-r --append -u --update -A --concatenate --delete --remove-files"):
        return findings + WRITES
    if options.may_have("-x --extract --get") and not options.has("-O --to-stdout"):
        return findings + WRITES
    if options.may_have("-c --create"):
        return findings + writing_to(*(path for path in options.values("-f --file") if path != "-"))
    return findings


def _compressor(call: Call) -> Findings:
    options = parse_options(call.arguments, "-S --suffix -o -T")
    if options.has("-o"):
        return writing_to(*options.values("-o"))
    if options.has("-c --stdout --to-stdout -l --list -t --test") or options.operands in ([], ["-"]):
        return reading_from(*options.operands) + options.doubt + UNKNOWN.when(options.may_have("--rm --files"))
    return WRITES


def _unzip(call: Call) -> Findings:
    options = parse_options(call.arguments, "-d -P", ordered=True)
    if not options.has("-l -t -p -c -v -z -Z"):
        return WRITES
    return UNKNOWN.when(not options.are_among("-l -t -p -c -v -z -Z -q -1"))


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
    **each("tar gtar bsdtar", _tar),
    **each("gzip gunzip pigz bzip2 bunzip2 xz unxz zstd unzstd", _compressor),
    **each("7z 7za jar ar cpio", always(UNKNOWN)),
    "unzip": _unzip,
    "zip": always(WRITES),
    "zipinfo": lambda call: reading_from(*call.arguments[-1:]),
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
