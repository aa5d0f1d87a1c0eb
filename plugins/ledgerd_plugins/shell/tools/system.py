"""Programs that report on the machine, or act on its processes and services."""

from ..findings import ANYTHING, HARMLESS, LISTS_NAMES, NAME, UNKNOWN, UNSEEN, Findings
from .call import Call, Rule, always, each
from .options import parse_options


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
