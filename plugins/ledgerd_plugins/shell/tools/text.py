"""Programs that print or transform text."""

from ..findings import ANYTHING, HARMLESS, NAMES, READS, UNKNOWN, UNSEEN, WRITES, Findings, reading_from, writing_to
from .call import Call, Rule, always, each, parse_options


def _reader(valued: str = "", *, own_operands: int = 0) -> Rule:
    """A program that has no way to write, whatever its arguments."""
    return lambda call: reading_from(*parse_options(call.arguments, valued).operands[own_operands:])


def _reader_unless(writing: str, valued: str = "", running: str = "") -> Rule:
    def rule(call: Call) -> Findings:
        options = parse_options(call.arguments, f"{valued} {writing} {running}")
        targets = [target for target in options.values(writing) if target != "-"]
        runs = UNSEEN.when(options.may_have(running))
        return reading_from(*options.operands) + writing_to(*targets) + options.doubt + runs

    return rule


def _names_pass(call: Call, operands: list[str]) -> str:
    return NAMES if call.stdin == NAMES and not operands else ANYTHING


def _cat(call: Call) -> Findings:
    return reading_from(*parse_options(call.arguments).operands).printing(ANYTHING if call.arguments else call.stdin)


def _head(call: Call) -> Findings:
    options = parse_options(call.arguments, "-n --lines -c --bytes -s --sleep-interval --pid")
    output = ANYTHING if options.may_have("-c --bytes") else _names_pass(call, options.operands)
    return reading_from(*options.operands).printing(output)


def _sort(call: Call) -> Findings:
    valued = "-o --output -k --key -t --field-separator -S --buffer-size -T --temporary-directory --compress-program"
    options = parse_options(call.arguments, valued)
    findings = reading_from(*options.operands) + writing_to(*options.values("-o --output")) + options.doubt
    findings += UNSEEN.when(options.may_have("--compress-program"))
    return findings.printing(_names_pass(call, options.operands))


def _input_then_output(operands: list[str]) -> Findings:
    # A glob in first place can supply the second operand too.
    spills = UNKNOWN.when(operands and NAMES in operands[0])
    return reading_from(*operands[:1]) + writing_to(*(path for path in operands[1:] if path != "-")) + spills


def _uniq(call: Call) -> Findings:
    options = parse_options(call.arguments, "-f --skip-fields -s --skip-chars -w --check-chars")
    if options.is_uncertain:
        return UNKNOWN
    return _input_then_output(options.operands).printing(_names_pass(call, options.operands))


def _xxd(call: Call) -> Findings:
    operands: list[str] = []
    remaining = iter(call.arguments)
    for argument in remaining:
        if argument.startswith(ANYTHING):
            return UNKNOWN
        if operands or argument == "-" or not argument.startswith("-"):
            operands.append(argument)
        elif argument in ("-c", "-cols", "-g", "-l", "-len", "-s", "-seek", "-o", "-n"):
            next(remaining, None)
    return _input_then_output(operands)


def _tee(call: Call) -> Findings:
    options = parse_options(call.arguments)
    return writing_to(*options.operands).printing(call.stdin)


def _pager(call: Call) -> Findings:
    options = parse_options(call.arguments, "-o -O --log-file --LOG-FILE -p -x")
    findings = reading_from(*options.operands) + writing_to(*options.values("-o -O --log-file --LOG-FILE"))
    has_commands = any(each.startswith("+") and not each[1:].isdigit() for each in options.operands)
    return findings + UNKNOWN.when(has_commands or not options.are_among("-N -S -R -r -F -X -i -n -p -x"))


def _yq(call: Call) -> Findings:
    options = parse_options(call.arguments, "-o --output-format -p --input-format -I --indent")
    if options.may_have("-i --inplace --in-place"):
        return WRITES
    operands = options.operands[options.operands[:1] in (["e"], ["eval"], ["ea"], ["eval-all"]) :]
    return (
        reading_from(*operands[1:]) + options.doubt + UNKNOWN.when(options.may_have("-s --split-exp --split-exp-file"))
    )


def _xmllint(call: Call) -> Findings:
    if any(argument in ("-o", "-output", "--output") for argument in call.arguments):
        return WRITES
    options = parse_options(call.arguments, "--xpath --schema")
    return READS + UNKNOWN.when(not options.are_among("--xpath --schema --noout --format --html --valid"))


def _bat(call: Call) -> Findings:
    options = parse_options(call.arguments, "-l --language -r --line-range --style --color --paging --pager")
    is_plain = not options.may_have("--pager --generate-config-file") and options.operands[:1] != ["cache"]
    return reading_from(*options.operands) + options.doubt + UNKNOWN.when(not is_plain)


RULES: dict[str, Rule] = {
    **each("tac rev strings zcat bzcat xzcat zstdcat diff3 cmp comm colordiff", _reader()),
    **each("md5sum sha1sum sha224sum sha256sum sha384sum sha512sum b2sum cksum sum md5", _reader()),
    **each("wc tsort readelf nm size objdump c++filt", _reader()),
    **each("head tail", _head),
    **each("less more zless", _pager),
    **each("bat batcat", _bat),
    **each("fold fmt expand unexpand pr", _reader("-w --width -t")),
    **each("od hexdump hd", _reader("-A -j -N -t -n -s -e")),
    **each("base64 base32", _reader_unless("-o --output", "-w --wrap")),
    **each("tr expr factor numfmt yes bc", always(HARMLESS)),
    "cat": _cat,
    "column": _reader("-s -c -o -N"),
    "cut": _reader("-d --delimiter -f --fields -c --characters -b --bytes"),
    "diff": _reader("-U -C -x -X -I"),
    "iconv": _reader_unless("-o --output", "-f --from-code -t --to-code"),
    "join": _reader("-t -1 -2 -j -o -a -v -e"),
    "jq": _reader("--indent", own_operands=1),
    "nl": _reader("-b -w -s -v -n -i"),
    "paste": _reader("-d --delimiters"),
    "sdiff": _reader_unless("-o --output", "-w", running="--diff-program"),
    "shasum": _reader("-a"),
    "shuf": _reader_unless("-o --output", "-n --head-count -i --input-range"),
    "sort": _sort,
    "sponge": _tee,
    "tee": _tee,
    "uniq": _uniq,
    "xmllint": _xmllint,
    "xxd": _xxd,
    "yq": _yq,
}
