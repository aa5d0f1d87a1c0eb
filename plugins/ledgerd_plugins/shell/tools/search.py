"""Programs that look for text or files."""

import re
from collections.abc import Iterator

from ..findings import (
    ANYTHING,
    HARMLESS,
    NAME,
    NAMES,
    SEARCHES,
    UNKNOWN,
    UNSEEN,
    WRITES,
    Findings,
    may_be_option,
    vocabulary,
    writing_to,
)
from .call import Call, Options, Rule, always, each, parse_options

_GREP_VALUED = "-e --regexp -f --file -m --max-count -A -B -C"
_FIND_VALUED = vocabulary("""
    -name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -ilname -type -xtype -size -perm
    -user -group -uid -gid -mtime -atime -ctime -mmin -amin -cmin -used -newer -anewer -cnewer -samefile -inum -links
    -maxdepth -mindepth -fstype -printf
""")
_FIND_FLAGS = vocabulary("""
    -H -L -P -E -print -print0 -ls -prune -quit -not -a -and -o -or -true -false -empty -readable -writable
    -executable -nouser -nogroup -depth -daystart -follow -mount -xdev -noleaf -nowarn -ignore_readdir_race
""")
_FIND_NEWER = re.compile(r"-newer[aBcm][aBcmt]")


def _matches(call: Call, options: Options) -> str:
    lists_files = options.has("-l -L --files-with-matches --files-without-match --files")
    filters_names = call.stdin == NAMES and len(options.operands) == 1 and options.are_among("-v -i -E -F -w -x")
    return NAMES if lists_files or filters_names else ANYTHING


def _grep(call: Call) -> Findings:
    return SEARCHES.printing(_matches(call, parse_options(call.arguments, _GREP_VALUED)))


def _ripgrep(call: Call) -> Findings:
    valued = f"{_GREP_VALUED} -g --glob --iglob -t --type -T --type-not -r --replace -M -j -E -d"
    options = parse_options(call.arguments, valued)
    findings = SEARCHES + options.doubt + UNSEEN.when(options.has("--pre --hostname-bin"))
    return findings.printing(_matches(call, options))


def _silver_searcher(call: Call) -> Findings:
    options = parse_options(call.arguments)
    return SEARCHES + options.doubt + UNSEEN.when(options.may_have("--pager --output --ackrc"))


def _find(call: Call) -> Findings:
    findings = SEARCHES
    remaining = iter(call.arguments)
    for argument in remaining:
        if argument in _FIND_VALUED or _FIND_NEWER.fullmatch(argument):
            next(remaining, None)
        elif argument == "-delete":
            findings += WRITES
        elif argument in ("-fprint", "-fprint0", "-fls", "-fprintf"):
            findings += writing_to(next(remaining, ANYTHING))
        elif argument in ("-exec", "-execdir", "-ok", "-okdir"):
            argv = _executed(remaining)
            # A value known only at run time could be the `;` that turns the rest into actions of find.
            findings += call.run(argv, ANYTHING) + UNKNOWN.when(ANYTHING in argv[:-1] and "-delete" in argv)
        elif may_be_option(argument) and argument not in _FIND_FLAGS:
            findings += UNKNOWN
    prints_more = any(argument.startswith(("-printf", "-ls", "-exec", "-ok")) for argument in call.arguments)
    return findings.printing(ANYTHING if prints_more else NAMES)


def _executed(remaining: Iterator[str]) -> list[str]:
    argv: list[str] = []
    for argument in remaining:
        if argument == ";":
            break
        if argument == "+" and argv[-1:] == [NAME]:
            return [*argv[:-1], NAMES]
        argv.append(argument.replace("{}", NAME))
    return argv


def _fd(call: Call) -> Findings:
    arguments = call.arguments
    executing = ("-x", "--exec", "-X", "--exec-batch")
    start = next((index for index, argument in enumerate(arguments) if argument in executing), len(arguments))
    options = parse_options(arguments[:start], "-e --extension -t --type -d --max-depth -E --exclude -S -c -j")
    findings = SEARCHES + options.doubt + UNSEEN.when(options.has(" ".join(executing)) or ";" in arguments[start:-1])
    argv = [re.sub(r"\{[/.]{0,2}\}", NAMES, argument) for argument in arguments[start + 1 :] if argument != ";"]
    if not argv:
        return findings.printing(ANYTHING if options.has("-l --list-details --format") else NAMES)
    return findings + call.run(argv if any(NAMES in argument for argument in argv) else [*argv, NAMES], ANYTHING)


def _tree(call: Call) -> Findings:
    # Its options take their values from later words, even inside a cluster such as -Lo.
    options = parse_options(call.arguments)
    return WRITES if options.has("-o") else UNKNOWN if options.has("-R") else HARMLESS + options.doubt


RULES: dict[str, Rule] = {
    **each("grep egrep fgrep zgrep zegrep bzgrep xzgrep", _grep),
    **each("ag ack", _silver_searcher),
    **each("fd fdfind", _fd),
    **each("locate look", always(SEARCHES)),
    **each("find gfind", _find),
    "rg": _ripgrep,
    "tree": _tree,
}
