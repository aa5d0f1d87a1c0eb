"""A third-party grader whose body a test chooses."""

GRADER = """
import os, re, signal, time
from ledgerd_contracts import Grade, Grader, Outcome, hookimpl

class Mine(Grader):
    name, version = "mine", "VERSION"

    def grade(self, case, evidence):
        BODY

@hookimpl
def ledgerd_graders():
    return [Mine]
"""
USES_MINE = '[graders.own]\nplugin = "mine"'


def install_grader(site, body="return Grade(Outcome.PASS)", version="1"):
    site.install_plugin("my_grader", GRADER.replace("BODY", body).replace("VERSION", version))
