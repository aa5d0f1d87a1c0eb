"""Programs that run another program or a script."""

from collections.abc import Sequence

from ..findings import (
    ANYTHING,
    HARMLESS,
    NAME,
    NAMES,
    UNKNOWN,
    UNSEEN,
    WRITES,
    Findings,
    is_literal,
    reading_from,
    writing_to,
)
from ..scope import judge_assignment
from .call import Call, Rule, each, parse_options


def _wrapper(valued: str = "", flags: str = "", *, own_operands: int = 0, adds: Findings = HARMLESS) -> Rule:
    def rule(call: Call) -> Findings:
        options = parse_options(call.arguments, valued, ordered=True)
        inner = call.run(options.operands[own_operands:])
        # An option that is not listed may take a value, and then another word is the program.
        is_understood = all(option in f"{valued} {flags}".split() for option, _ in options.given)
        return (inner + adds + UNSEEN.when(not is_understood)).printing(inner.output)

    return rule


def _with_assignments(call: Call, operands: Sequence[str]) -> Findings:
    findings = HARMLESS
    for index, operand in enumerate(operands):
        name, equals, value = operand.partition("=")
        if not equals or not is_literal(name):
            return findings + call.run(operands[index:])
        findings += judge_assignment(name, value)
        call.shell.scope.forget(name)
    return findings


def _env(call: Call) -> Findings:
    valued = "-u --unset -C --chdir -S --split-string"
    options = parse_options(call.arguments, valued, ordered=True)
    if split := options.values("-S --split-string"):
        text = " ".join(split)
        if any(character in text for character in "'\"\\$#"):
            return UNSEEN
        return call.run(["env", *text.split(), *options.operands])
    doubt = UNSEEN.when(not options.are_among(f"{valued} -i --ignore-environment -0 --null -v"))
    return doubt + _with_assignments(call, options.operands[options.operands[:1] == ["-"] :])


def _sudo(call: Call) -> Findings:
    valued = "-u --user -g --group -p --prompt -D --chdir"
    options = parse_options(call.arguments, valued, ordered=True)
    if options.may_have("-e --edit"):
        return WRITES
    doubt = UNSEEN.when(not options.are_among(f"{valued} -E -H -n -S -k -b -v -l --preserve-env --non-interactive"))
    return doubt + _with_assignments(call, options.operands)


def _time(call: Call) -> Findings:
    options = parse_options(call.arguments, "-f --format -o --output", ordered=True)
    return writing_to(*options.values("-o --output")) + options.doubt + call.run(options.operands)


def _xargs(call: Call) -> Findings:
    valued = "-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s --max-chars"
    attached = "-i --replace -l --max-lines -e --eof"
    options = parse_options(call.arguments, valued, attached=attached, ordered=True)
    flags = "-0 --null -r --no-run-if-empty -t --verbose -x --exit -p -o"
    argv = options.operands or ["echo"]
    gets_names = call.stdin == NAMES and not options.has("-a --arg-file")
    if placeholders := options.values("-I -i --replace"):
        argv = [argument.replace(placeholders[-1] or "{}", NAME if gets_names else ANYTHING) for argument in argv]
        argv += [] if is_literal(placeholders[-1]) else [ANYTHING]
    else:
        argv = [*argv, NAMES] if gets_names else [*argv, ANYTHING, ANYTHING]
    inner = call.run(argv, ANYTHING)
    doubt = UNSEEN.when(not options.are_among(f"{valued} {attached} {flags}"))
    findings = inner + doubt + reading_from(*options.values("-a --arg-file"))
    return findings.printing(NAMES if inner.output == NAMES else ANYTHING)


def _shell(call: Call) -> Findings:
    options = parse_options(call.arguments, "-o -O", ordered=True)
    operands = options.operands[options.operands[:1] == ["-"] :]
    if operands and operands[0].startswith("+"):
        # `+n` and its like undo options, and more options may follow.
        return UNSEEN
    plain = "-c -l -e -u -x -v -n -s -f -o -O -a -i -E -C --login --noprofile --norc --posix"
    doubt = UNSEEN.when(not options.are_among(plain))
    if options.has("-n") and not options.has("-i"):
        return doubt
    if options.has("-c"):
        return doubt + call.run_code(operands[0], operands[1:]) if operands else UNSEEN
    if (operands and not options.has("-s")) or call.stdin == NAMES:
        return UNSEEN
    return doubt + call.shell.evaluate_in_child(call.stdin, [call.name, *operands], ANYTHING)


def _watch(call: Call) -> Findings:
    options = parse_options(call.arguments, "-n --interval", attached="-d", ordered=True)
    return call.run(options.operands) if options.has("-x --exec") else call.run_code(" ".join(options.operands))


def _flock(call: Call) -> Findings:
    operands = parse_options(call.arguments, "-w --timeout -E --conflict-exit-code", ordered=True).operands
    if operands[1:2] in (["-c"], ["--command"]):
        return UNKNOWN + call.run_code(" ".join(operands[2:3]))
    return UNKNOWN + call.run(operands[1:])


def _su(call: Call) -> Findings:
    scripts = parse_options(call.arguments, "-c --command -s --shell -g --group").values("-c --command")
    return UNKNOWN + call.run_code(scripts[-1]) if scripts else UNSEEN


RULES: dict[str, Rule] = {
    **each("sh bash dash ash ksh zsh", _shell),
    **each("sudo doas", _sudo),
    **each(
        "timeout gtimeout",
        _wrapper("-s --signal -k --kill-after", "--foreground --preserve-status -v --verbose", own_operands=1),
    ),
    "busybox": _wrapper(),
    "env": _env,
    "exec": _wrapper("-a", "-c -l"),
    "flock": _flock,
    "ionice": _wrapper("-c --class -n --classdata", "-t"),
    "nice": _wrapper("-n --adjustment", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9"),
    # It writes nohup.out only when its output is a terminal.
    "nohup": _wrapper(),
    "setsid": _wrapper("", "-f --fork -w --wait"),
    "stdbuf": _wrapper("-i -o -e --input --output --error"),
    "su": _su,
    "taskset": _wrapper("", "-c --cpu-list", own_operands=1),
    "time": _time,
    "watch": _watch,
    "xargs": _xargs,
    "xvfb-run": _wrapper("-s --server-args -n", "-a --auto-servernum", adds=UNKNOWN),
}
