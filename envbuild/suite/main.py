"""The suite's own command line, for use where envbuild is not installed."""

from __future__ import annotations

import argparse
import base64
import json
import signal
import sys
import tempfile
from pathlib import Path
from typing import Mapping

from ..core.findings import EXIT_CODES, FAIL, Finding, ranked, verdict
from . import views
from .config import DEFAULT_TIMEOUT, Choices, Expected, is_chosen
from .image_check import check_image
from .project_check import WARNINGS, check_project
from .report import Step
from .runner import Run
from .trial.records import DEFAULT_STEPS, TRAINING, Trial

EVENT = "envbuild-smoke "  # marks our lines in a log that others also write to


def encode(config: Mapping[str, object]) -> str:
    """The JSON of `Choices`, with that of `Expected` if there is no image, as a word that survives any shell."""
    return base64.urlsafe_b64encode(json.dumps(config).encode()).decode()


def main(expected_file: Path | None = None) -> int:
    options = _parser().parse_args()
    expected, choices = _configuration(expected_file, options)
    if options.json and options.image_check:
        findings = check_image(expected)
        print(EVENT + json.dumps({"findings": findings}), flush=True)
        return EXIT_CODES[verdict(findings)]
    if options.image_check:
        return _end_a_build(check_image(expected), "The image is as planned. It has not been run on a GPU.")
    if options.project_check:
        findings = check_project(expected)
        Path(WARNINGS).write_text(json.dumps(findings), encoding="utf-8")
        return _end_a_build(findings, "The project's entry scripts import.")

    def show(step: Step) -> None:
        if options.events:
            print(EVENT + json.dumps({"step": step.as_json()}), flush=True)
        else:
            print(views.row(step), file=sys.stderr, flush=True)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that the worker is stopped too
    with tempfile.TemporaryDirectory(prefix="smoke-") as scratch:
        report = Run(expected, choices, Path(scratch), show).report()
    if options.junit:
        options.junit.write_text(views.junit([report]), encoding="utf-8")
    if options.events:
        print(EVENT + json.dumps({"report": report.as_json()}), flush=True)
    elif options.json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        for finding in report.findings:
            print(finding.text())
        print(views.summary(report))
    return EXIT_CODES[report.verdict]


def _end_a_build(findings: list[Finding], otherwise: str) -> int:
    print("\n".join(finding.text() for finding in findings) or otherwise)
    if verdict(findings) == FAIL:
        print(EVENT + json.dumps({"finding": ranked(findings)[0]}))
    return EXIT_CODES[verdict(findings)]


def _configuration(expected_file: Path | None, options: argparse.Namespace) -> tuple[Expected, Choices]:
    """The image's file, then the command line, then what envbuild sent."""
    checks = {path.name: path.read_text(encoding="utf-8") for path in options.check}
    config = {}
    if expected_file:
        config.update(json.loads(expected_file.read_text(encoding="utf-8")))
    only, command = tuple(options.only or ()), options.command
    if options.saved and not command and is_chosen(TRAINING, only):
        command = json.loads(options.saved.read_text(encoding="utf-8"))
    training = Trial(command, steps=options.steps) if command else None
    config.update(Choices(options.device, options.timeout, only, checks, training=training).as_json())
    if options.events:
        config.update(json.loads(base64.urlsafe_b64decode(options.events)))
    return Expected.from_json(config), Choices.from_json(config)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="smoke", description="Run kernels on the GPU and compare them with the CPU.")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu", help="cpu validates no GPU")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="run only these kernels")
    parser.add_argument("--check", action="append", type=Path, default=[], metavar="FILE", help="a script of your own")
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, help="seconds for each kernel")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    parser.add_argument("command", nargs="*", help="after two dashes: a training, to run until its first steps")
    parser.add_argument("--saved", type=Path, metavar="FILE", help="a folder's run/command.json, for that command")
    parser.add_argument("--steps", type=int, default=DEFAULT_STEPS, help="how many optimiser steps to wait for")
    parser.add_argument("--image-check", action="store_true", help="check what needs no GPU; the build ends with this")
    parser.add_argument("--project-check", action="store_true", help="try the imports of the project's entry scripts")
    parser.add_argument("--events", help=argparse.SUPPRESS)  # envbuild passes its options here and reads JSON lines
    return parser


if __name__ == "__main__":
    sys.exit(main())
