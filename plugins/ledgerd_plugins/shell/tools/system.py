"""Programs that report or act on the machine, and network clients, of which only a plain fetch is harmless."""

from ..findings import ANYTHING, HARMLESS, LISTS_NAMES, NAME, UNKNOWN, UNSEEN, WRITES, Findings, vocabulary, writing_to
from .call import Call, Rule, always, each, parse_options

_CURL_FILES = "-o --output -D --dump-header -c --cookie-jar --trace --trace-ascii --stderr --etag-save --libcurl"
_CURL_VALUED = (
    "-H --header -A --user-agent -e --referer -u --user -m --max-time --connect-timeout --retry --retry-delay "
    "--max-redirs -w --write-out -X --request -r --range -b --cookie -x --proxy --noproxy --url --cacert --resolve"
)
_CURL_FLAGS = (
    "-s --silent -S --show-error -L --location -f --fail -I --head -i --include -v --verbose -k --insecure "
    "--compressed -4 -6 -g -N --no-buffer -G --get --http1.1 --http2 --no-progress-meter --fail-with-body"
)
_WGET_VALUED = "-O --output-document -T --timeout -t --tries --header -U --user-agent"
_GH_VIEWS = vocabulary("list view status diff checks")
_GH_SUBJECTS = vocabulary("pr issue repo run workflow release auth gist label")


def _curl(call: Call) -> Findings:
    options = parse_options(call.arguments, f"{_CURL_FILES} {_CURL_VALUED} -d --data -F -T -K", attached="--head")
    if options.has("-O --remote-name --remote-name-all"):
        return WRITES
    is_fetch = (
        options.are_among(f"{_CURL_FILES} {_CURL_VALUED} {_CURL_FLAGS}")
        and all(method in ("GET", "HEAD") for method in options.values("-X --request"))
        and not any("%output" in text or text.startswith("@") for text in options.values("-w --write-out"))
    )
    return writing_to(*(path for path in options.values(_CURL_FILES) if path != "-")) + UNKNOWN.when(not is_fetch)


def _wget(call: Call) -> Findings:
    options = parse_options(call.arguments, f"{_WGET_VALUED} -o -a -P")
    targets = options.values("-O --output-document")
    if not targets and not options.has("--spider"):
        return WRITES
    is_fetch = options.are_among(f"{_WGET_VALUED} -q --quiet -S --spider -n -v --no-check-certificate")
    return writing_to(*(path for path in targets + options.values("-o -a") if path != "-")) + UNKNOWN.when(not is_fetch)


def _gh(call: Call) -> Findings:
    options = parse_options(call.arguments, "-R --repo -q --jq -t --template -H --header -X --method --json")
    match options.operands:
        case [subject, verb, *_] if subject in _GH_SUBJECTS and verb in _GH_VIEWS:
            return options.doubt + UNKNOWN.when(options.has("-w --web"))
        case ["search" | "status", *_]:
            return options.doubt
        case ["api", *_] if options.are_among("-q --jq -t --template -H --header --paginate -i"):
            return HARMLESS
        case ["issue" | "run" | "label", *_] | ["pr", "comment" | "review" | "edit" | "ready", *_]:
            return UNKNOWN
    # Others can push, merge and tag on the remote.
    return UNSEEN


def _with_only(flags: str, valued: str = "", *, operands: bool = True) -> Rule:
    def rule(call: Call) -> Findings:
        options = parse_options(call.arguments, valued)
        return UNKNOWN.when(not options.are_among(f"{flags} {valued}") or (options.operands and not operands))

    return rule


def _with_subcommand(views: str, otherwise: Findings) -> Rule:
    def rule(call: Call) -> Findings:
        prefixes = [tuple(view.split("/")) for view in views.split()]
        if not any(call.arguments[: len(prefix)] == prefix for prefix in prefixes):
            return otherwise
        options = parse_options(call.arguments)
        return options.doubt + UNKNOWN.when(options.may_have("--log-file --profile-output --kubeconfig"))

    return rule


def _date(call: Call) -> Findings:
    options = parse_options(call.arguments, "-d --date -r --reference -f --file -s --set", attached="-I")
    sets_clock = options.may_have("-s --set") or any(not operand.startswith("+") for operand in options.operands)
    is_plain = not any(text.startswith("+-") or " -" in text for text in options.operands)
    return UNKNOWN if sets_clock or options.is_uncertain else HARMLESS.printing(NAME if is_plain else ANYTHING)


RULES: dict[str, Rule] = {
    **each("ping dig nslookup host traceroute whois", always(HARMLESS)),
    **each("scp sftp nc telnet http", always(UNKNOWN)),
    "curl": _curl,
    "gh": _gh,
    "wget": _wget,
    **each("id groups uname arch uptime who w users logname tty locale printenv getconf getent cal", always(HARMLESS)),
    **each("ps pstree top free vmstat iostat lsof netstat lscpu lsblk lsb_release sw_vers", always(HARMLESS)),
    **each("sleep clear tput whereis whatis apropos uuidgen dpkg-query ldd", always(HARMLESS)),
    **each("which whoami nproc pgrep pidof", always(LISTS_NAMES)),
    **each("pkill killall fuser service mount umount openssl ssh-keygen gpg sync", always(UNKNOWN)),
    **each("sqlite3 psql mysql redis-cli mongosh", always(UNKNOWN)),
    **each(
        "docker podman",
        _with_subcommand(
            "ps images logs inspect version info top port history image/ls container/ls network/ls volume/ls "
            "compose/ps compose/logs",
            UNSEEN,
        ),
    ),
    "date": _date,
    "dmesg": _with_only("-T -H -k", operands=False),
    "dpkg": _with_subcommand("-l -L -s -S --list --listfiles --status --print-architecture", UNKNOWN),
    "hostname": _with_only("-f -s -i -I -d --fqdn", operands=False),
    "journalctl": _with_only("-x -e -f -b -r --no-pager", "-u --unit -n --lines --since --until -p"),
    "kubectl": _with_subcommand("get describe logs version explain top", UNSEEN),
    "man": _with_only("-k -f -w -a"),
    "ss": _with_only("-t -u -l -n -p -a -s -x -4 -6"),
    "systemctl": _with_subcommand("status show cat is-active is-enabled list-units", UNKNOWN),
}
