"""Assignments that change what an otherwise harmless program does."""

import re

from .findings import HARMLESS, UNKNOWN, UNSEEN, Findings
from .values import vocabulary

_NAMES_CODE = re.compile(
    r"BASH_ENV|BASH_FUNC_.*|BASH_CMDS|BASH_ALIASES|ENV|ZDOTDIR|PROMPT_COMMAND|PS[0-4]|LD_PRELOAD|LD_AUDIT|DYLD_INSERT_.*"
    r"|\w*PAGER|\w*EDITOR|VISUAL|BROWSER|\w*ASKPASS|LESSOPEN|LESSCLOSE|TAR_OPTIONS|RIPGREP_CONFIG_PATH"
    r"|GIT_EXTERNAL_DIFF|GIT_SSH|GIT_SSH_COMMAND|GIT_PROXY_COMMAND|GIT_EXEC_PATH|GIT_CONFIG\w*"
)
_STEERS_PROGRAMS = re.compile(
    r"PATH|path|HOME|IFS|SHELL|SHELLOPTS|BASHOPTS|POSIXLY_CORRECT|XDG_CONFIG_HOME|(?:DY)?LD_\w+|GCONV_PATH|GIT_TRACE\w*"
    r"|LESS\w*|MAN(?:OPT|ROFFOPT)|GZIP|BZIP2?|XZ_\w+|(?:UN)?ZIP(?:OPT)?|AWK\w*PATH|GAWK_\w+|CURL_HOME|\w*WGETRC"
    r"|SSLKEYLOGFILE|NODE_OPTIONS|PYTHON(?:PATH|HOME|STARTUP)|PERL5\w+|RUBYOPT|\w*JAVA_\w*OPTIONS"
)
INERT_PROGRAMS = vocabulary("cat less more true false : /bin/cat /usr/bin/cat /dev/null") | {""}
# Bash evaluates subscripts in a string used as a number or a variable name, as in x='a[$(rm f)]'; echo $((x)).
_SUBSCRIPT_WITH_CODE = re.compile(r"\w\[[^\[\]]*?(?:\$\(|`)")


def judge_assignment(name: str, value: str) -> Findings:
    if _NAMES_CODE.fullmatch(name):
        return UNSEEN.when(value not in INERT_PROGRAMS and name != "GIT_CONFIG_NOSYSTEM")
    if name == "IFS" and not value.strip():
        return HARMLESS
    return UNKNOWN.when(_STEERS_PROGRAMS.fullmatch(name)) + judge_subscripts(value)


def judge_subscripts(*values: str) -> Findings:
    return UNSEEN.when(any(_SUBSCRIPT_WITH_CODE.search(value) for value in values))
