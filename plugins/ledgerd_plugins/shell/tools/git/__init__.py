"""git: its global options, and the rule for each subcommand."""

import re
from dataclasses import replace

from ...findings import HARMLESS, UNKNOWN, UNSEEN, Findings
from ...scope import INERT_PROGRAMS
from ..call import Call, Rule, parse_options
from . import changes, queries, references

_SUBCOMMANDS = {**queries.RULES, **references.RULES, **changes.RULES}
_VALUED = "-C -c --git-dir --work-tree --namespace"
_FLAGS = (
    "-P --no-pager -p --paginate --bare --no-optional-locks --no-replace-objects --literal-pathspecs "
    "--glob-pathspecs --noglob-pathspecs --icase-pathspecs --version -v --help -h"
)
_INERT_SETTING = re.compile(
    r"(?:user|author|committer|color|advice|log|status|grep|blame|column|safe|init|push|pull|commit|tag|i18n)\..*"
    r"|core\.(?:quotepath|autocrlf|safecrlf|filemode|abbrev|ignorecase|whitespace|eol|longpaths)"
    r"|diff\.(?:renames|renamelimit|algorithm|noprefix|mnemonicprefix|context|colormoved)|gc\.auto|alias\..*"
)
_PROGRAM_SETTING = re.compile(
    r"core\.(?:pager|editor|hookspath|fsmonitor)|pager\..*|sequence\.editor|credential\.helper"
)


def _judge_setting(setting: str) -> Findings:
    key, _, value = setting.partition("=")
    if _INERT_SETTING.fullmatch(key.lower()):
        return HARMLESS
    if _PROGRAM_SETTING.fullmatch(key.lower()):
        return UNSEEN.when(value not in INERT_PROGRAMS)
    return UNKNOWN if key.startswith(("http.", "protocol.", "rebase.", "fetch.")) else UNSEEN


def _git(call: Call) -> Findings:
    options = parse_options(call.arguments, f"{_VALUED} --config-env", ordered=True)
    findings = sum(map(_judge_setting, options.values("-c")), UNSEEN.when(not options.are_among(f"{_VALUED} {_FLAGS}")))
    if not options.operands or options.has("--help -h --version -v"):
        return findings
    name, *arguments = options.operands
    if name not in _SUBCOMMANDS:
        # An alias, an extension or a computed name.
        return findings + UNSEEN
    if arguments[:1] == ["--help"] or arguments == ["-h"]:
        return findings
    result = _SUBCOMMANDS[name](replace(call, name=name, arguments=tuple(arguments)))
    return (findings + result).printing(result.output)


RULES: dict[str, Rule] = {"git": _git}
