"""A report for CI systems: a suite for the gate, and one for each arm with a test for each unit."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ledgerd.reporting.sections import sections_of
from ledgerd_contracts.reports import Report, UnitReport

_TAGS = {"fail": "failure", "missing": "error", "not_counted": "skipped"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(report: Report) -> str:
    root = Element("testsuites", name=report.headline)
    gate = SubElement(root, "testsuite", name=f"{report.name}: gate")
    for check in report.gate.checks:
        name = f"{check.arm}: {check.gate}{' (heuristic)' * check.heuristic}"
        case = SubElement(gate, "testcase", classname=f"{report.name}.gate", name=name)
        if not check.passed:
            SubElement(case, "failure", type=check.code, message=check.detail)
    lines = [report.headline]
    for section in sections_of(report):
        lines += [
            "",
            section.title,
            *("; ".join(map(str, row)) for row in (section.header, *section.rows) if any(row)),
            *section.notes,
        ]
    SubElement(gate, "system-out").text = "\n".join(lines)
    suites = {arm: SubElement(root, "testsuite", name=f"{report.name}: {arm}") for arm in report.arms}
    for unit in report.unit_results:
        _add_unit(suites[unit.arm], report.name, unit)
    for element in (root, *root):
        element.attrib.update({name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTS.items()})
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_unit(suite: Element, study: str, unit: UnitReport) -> None:
    case = SubElement(suite, "testcase", classname=f"{study}.{unit.arm}", name=f"{unit.case}/{unit.repetition}")
    if unit.duration_ms is not None:
        case.set("time", f"{unit.duration_ms / 1000:.3f}")
    if tag := _TAGS.get(unit.outcome):
        failed = ", ".join(name for name, outcome in unit.grades.items() if outcome == "fail")
        SubElement(case, tag, message=f"{unit.outcome}: {unit.cause or failed or 'past the last look'}")
