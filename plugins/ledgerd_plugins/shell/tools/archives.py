"""Archivers and compressors, which write unless told to list, test or print."""

from ..findings import UNKNOWN, UNSEEN, WRITES, Findings, reading_from, writing_to
from .call import Call, Rule, always, each
from .options import parse_options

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


RULES: dict[str, Rule] = {
    **each("tar gtar bsdtar", _tar),
    **each("gzip gunzip pigz bzip2 bunzip2 xz unxz zstd unzstd", _compressor),
    **each("7z 7za jar ar cpio", always(UNKNOWN)),
    "unzip": _unzip,
    "zip": always(WRITES),
    "zipinfo": lambda call: reading_from(*call.arguments[-1:]),
}
