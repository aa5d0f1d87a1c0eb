"""Finds the rule for a program."""

import re
from dataclasses import replace

from ..findings import HARMLESS, UNKNOWN, UNSEEN, Findings, is_literal, vocabulary
from . import awk, builtin, development, files, git, packages, search, sed, system, text, wrappers
from .call import Call, Rule

_MODULES = (awk, builtin, development, files, git, packages, search, sed, system, text, wrappers)
_RULES: dict[str, Rule] = {name: rule for module in _MODULES for name, rule in module.RULES.items()}
_SYSTEM_DIRECTORIES = vocabulary("/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin")
_LAUNCHERS = {"./gradlew": "gradle", "./mvnw": "mvn"}
_VERSIONED = re.compile(r"(python|pip|gcc|g\+\+|clang|clang\+\+)-?[0-9][0-9.]*")


def is_known(name: str) -> bool:
    return name in _RULES


def judge(call: Call) -> Findings:
    directory, slash, name = _LAUNCHERS.get(call.name, call.name).rpartition("/")
    if versioned := _VERSIONED.fullmatch(name):
        name = versioned[1]
    if name not in _RULES or not is_literal(name):
        return UNSEEN
    is_elsewhere = bool(slash) and directory not in _SYSTEM_DIRECTORIES
    is_installed_tool = name in development.RULES or name in packages.RULES
    if is_elsewhere and not (directory.endswith(("/bin", "/.bin")) and (is_installed_tool or name == "git")):
        return UNSEEN
    if call.arguments in (("--version",), ("--help",)) and name not in builtin.RULES:
        return HARMLESS
    findings = _RULES[name](replace(call, name=name))
    return findings + UNKNOWN if is_elsewhere and not is_installed_tool else findings
