"""The shell's own commands."""

import re

from ..findings import ANYTHING, HARMLESS, NAME, NAMES, UNKNOWN, UNSEEN, Findings, is_literal, may_be_option
from ..scope import judge_assignment, judge_subscripts
from .call import Call, Rule, always, each, parse_options

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ACTIVATION = re.compile(r"(?:\A|/)bin/activate\Z")


def _assign(call: Call, name: str, value: str) -> Findings:
    if not _VARIABLE.fullmatch(name):
        return UNSEEN
    call.shell.scope.bind(name, value)
    return judge_assignment(name, value)


def _echo(call: Call) -> Findings:
    text = " ".join(call.arguments)
    if text == NAME:
        return HARMLESS.printing(NAMES)
    # Shells differ on options and escapes.
    return HARMLESS.printing(ANYTHING if may_be_option(text) or "\\" in text else text + "\n")


def _printf(call: Call) -> Findings:
    options = parse_options(call.arguments, "-v", ordered=True)
    if options.has("-v"):
        return _assign(call, options.values("-v")[-1], ANYTHING) + judge_subscripts(*call.arguments)
    match options.operands:
        case ["%s\\n", *lines]:
            return HARMLESS.printing("".join(line + "\n" for line in lines))
        case [text] if "%" not in text and "\\" not in text.replace("\\n", ""):
            return HARMLESS.printing(text.replace("\\n", "\n"))
    return HARMLESS


def _read(call: Call) -> Findings:
    options = parse_options(call.arguments, "-a -d -i -n -N -p -t -u")
    names = [*options.operands, *options.values("-a")] or ["REPLY"]
    is_whole_name = call.stdin == NAMES and len(names) == 1 and options.are_among("-r -d")
    return sum((_assign(call, name, NAME if is_whole_name else ANYTHING) for name in names), HARMLESS)


def _mapfile(call: Call) -> Findings:
    options = parse_options(call.arguments, "-d -n -O -s -u -C -c")
    return sum((_assign(call, name, ANYTHING) for name in options.operands), UNSEEN.when(options.has("-C")))


def _getopts(call: Call) -> Findings:
    return sum((_assign(call, name, ANYTHING) for name in (*call.arguments[1:2], "OPTARG")), HARMLESS)


def _declare(call: Call) -> Findings:
    options = parse_options(call.arguments, ordered=True)
    if options.has("-f -F"):
        # An exported function replaces the program of that name in child shells.
        return UNSEEN.when(call.name == "export" or options.has("-x"))
    scope = call.shell.scope
    findings = UNSEEN.when(options.has("-n") and call.name != "export") + judge_subscripts(*call.arguments)
    for operand in options.operands:
        name, equals, value = operand.partition("=")
        if name.endswith("+"):
            name, value = name[:-1], ANYTHING
        # Outside a function `local` fails and leaves the old value.
        may_fail = call.name == "local" and scope.value(name) != ANYTHING
        findings += _assign(call, name, value) if equals else UNKNOWN.when(not is_literal(name))
        if call.name == "readonly" or not options.are_among("-x -p -g"):
            scope.stop_tracking(name)
        elif may_fail or (not equals and call.name != "export"):
            scope.forget(name)
    return findings


def _unset(call: Call) -> Findings:
    names = parse_options(call.arguments).operands
    scope = call.shell.scope
    scope.forget(*(name.partition("[")[0] for name in names))
    return UNSEEN.when(any(name in scope.functions or not is_literal(name) for name in names)) + judge_subscripts(
        *names
    )


def _set(call: Call) -> Findings:
    call.shell.scope.forget_arguments()
    # With -k, an argument anywhere in a command can set its environment.
    return UNKNOWN.when(parse_options(call.arguments, ordered=True).has("-k") or "keyword" in call.arguments)


def _let(call: Call) -> Findings:
    call.shell.scope.forget(*_VARIABLE.findall(" ".join(call.arguments)))
    return judge_subscripts(*call.arguments)


def _eval(call: Call) -> Findings:
    return call.shell.evaluate(" ".join(call.arguments[call.arguments[:1] == ("--",) :]))


def _trap(call: Call) -> Findings:
    operands = parse_options(call.arguments, ordered=True).operands
    if len(operands) < 2 or operands[0] == "-":
        return HARMLESS
    # It runs later, when variables may have other values and more functions may exist.
    return call.run_code(operands[0]) + UNKNOWN.when(operands[0])


def _source(call: Call) -> Findings:
    return UNKNOWN if call.arguments and _ACTIVATION.search(call.arguments[0]) else UNSEEN


def _command(call: Call) -> Findings:
    options = parse_options(call.arguments, ordered=True)
    return HARMLESS.printing(NAMES) if options.has("-v") else call.run(options.operands).when(not options.has("-V"))


def _alias(call: Call) -> Findings:
    return UNSEEN.when(any("=" in argument or not is_literal(argument) for argument in call.arguments))


RULES: dict[str, Rule] = {
    **each(": true false cd pushd popd dirs exit return break continue wait jobs type help times", always(HARMLESS)),
    **each("umask ulimit shopt unalias disown caller", always(HARMLESS)),
    **each("test [", lambda call: judge_subscripts(*call.arguments)),
    **each("export declare typeset local readonly", _declare),
    **each("mapfile readarray", _mapfile),
    **each("source .", _source),
    **each("set shift", _set),
    **each("command builtin", _command),
    **each("kill fg bg deactivate", always(UNKNOWN)),
    "alias": _alias,
    "echo": _echo,
    "eval": _eval,
    "getopts": _getopts,
    "hash": lambda call: UNSEEN.when(not parse_options(call.arguments).are_among("-r -l -t -d")),
    "history": lambda call: UNKNOWN.when(not parse_options(call.arguments).are_among("")),
    "let": _let,
    "printf": _printf,
    "pwd": always(HARMLESS.printing(f"/{NAME}")),
    "read": _read,
    "trap": _trap,
    "unset": _unset,
}
