"""A smoke report as a table and as JUnit XML."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable
from xml.etree import ElementTree

from ..core import findings
from .report import FAIL, PASS, SKIP, Report, Step

JUNIT_MARK = '<testsuites name="envbuild smoke"'


def row(step: Step) -> str:
    where = "" if step.gpu is None else f"GPU {step.gpu}"
    notes = []
    if step.error is not None:
        notes.append(f"error {step.error:.1e}")
    if step.detail:
        notes.append(step.detail)
    return f"{step.status:<5} {step.name:<20} {where:<6} {step.seconds:6.1f} s  {'; '.join(notes)}".rstrip()


def summary(report: Report) -> str:
    lines = [f"{key:<10} {value}" for key, value in _properties(report)]
    counts = Counter(step.status for step in report.steps)
    outcome = "The GPU is validated." if report.gpu_validated else "No GPU was validated."
    return "\n".join([*lines, f"{counts[PASS]} passed, {counts[FAIL]} failed, {counts[SKIP]} skipped. {outcome}"])


def junit(reports: Iterable[Report]) -> str:
    root = ElementTree.Element("testsuites", name="envbuild smoke")
    root.extend([_suite(report) for report in reports])
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _suite(report: Report) -> ElementTree.Element:
    suite = ElementTree.Element("testsuite", name=_xml(report.target or "smoke"))
    properties = ElementTree.SubElement(suite, "properties")
    outcome = [("verdict", report.verdict), ("gpu_validated", str(report.gpu_validated))]
    for key, value in [*_properties(report), *outcome]:
        ElementTree.SubElement(properties, "property", name=key, value=_xml(value))
    suite.extend([*map(_case, report.steps), _verdict_case(report)])
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for key, path in counted.items():
        suite.set(key, str(len(suite.findall(path))))
    return suite


def _case(step: Step) -> ElementTree.Element:
    name = step.name
    if step.gpu is not None:
        name += f" on GPU {step.gpu}"
    case = ElementTree.Element("testcase", classname=step.layer, name=_xml(name), time=str(step.seconds))
    if step.status != PASS:
        tag = "skipped" if step.status == SKIP else "failure"
        ElementTree.SubElement(case, tag, message=_xml(step.detail)).text = _xml(step.log)
    return case


def _verdict_case(report: Report) -> ElementTree.Element:
    """A run that could not start has no failed step, and must not show as green."""
    case = ElementTree.Element("testcase", classname="run", name="verdict")
    tag = {findings.FAIL: "failure", findings.UNKNOWN: "error"}.get(report.verdict)
    if tag:
        first = findings.ranked(report.findings)[0]
        ElementTree.SubElement(case, tag, message=_xml(first.message), type=first.cause).text = _xml(first.fix)
    return case


def _properties(report: Report) -> list[tuple[str, str]]:
    pairs = [("target", report.target), ("image", report.image), ("lock", report.lock)]
    for gpu in report.gpus:
        pairs.append(("gpu", f"{gpu.name}, capability {gpu.capability}, {gpu.memory_mib} MiB"))
    if report.driver:
        pairs.append(("driver", f"{report.driver.version or 'version unknown'}, for CUDA up to {report.driver.cuda}"))
    for name, version in report.frameworks.items():
        pairs.append(("framework", f"{name} {version}"))
    if report.training and report.training.steps:
        pairs.append(("training", report.training.text()))
    return [(key, value) for key, value in pairs if value]


def _xml(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)
