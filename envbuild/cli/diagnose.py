from pathlib import Path
from typing import IO

import click

from envbuild.cli import options
from envbuild.cli.output import finish
from envbuild.cli.views.plan import labelled
from envbuild.diagnose.situation import ReportedFramework, Situation
from envbuild.machine.gpus import expand_auto
from envbuild.matrix.locate import load_matrix
from envbuild.stack.request import Request
from envbuild.workflows.diagnose import diagnose_log


@click.command("diagnose")
@click.argument("file", type=click.File("rb"))
@options.gpu
@options.framework
@options.driver
@options.json
def command(file: IO[bytes], gpu: tuple[str, ...], framework: tuple[str, ...], driver: str, json: bool) -> int:
    """Go from an error log to its cause and the fix.

    FILE may hold a log, a forum post, nvidia-smi, collect_env or a package list; - is standard input.
    The options stand in for facts that it lacks, and so do the files and lock of a project in this folder.
    It exits 1 if it finds a cause, 0 for a report whose versions fit, and 3 otherwise.

    \b
    Examples:
      envbuild diagnose train.log
      python train.py 2>&1 | envbuild diagnose - --gpu auto
    """
    matrix = load_matrix()
    diagnosis, situation = diagnose_log(file, expand_auto(Request(gpu, framework, driver), matrix), matrix, Path())
    return finish(
        diagnosis.findings,
        _facts_text(situation),
        json,
        diagnosis.conclusion,
        facts=_facts_json(situation),
        evidence=diagnosis.evidence,
        alternatives=[choice._asdict() for choice in diagnosis.commands],
    )


def _facts_text(situation: Situation) -> str:
    gpus = ", ".join(gpu.name for gpu in situation.gpus)
    rows = [("GPU", gpus), ("Driver", situation.driver), ("System", situation.stated_os)]
    for reported in situation.with_versions:
        parts = [f"{reported.framework} {reported.version}"]
        if reported.cuda not in ("", "cpu"):
            parts.append(f"CUDA {reported.cuda}")
        if reported.cudnn:
            parts.append(f"cuDNN {reported.cudnn}")
        rows.append(("Framework", ", ".join(parts)))
    return labelled(rows)


def _facts_json(situation: Situation) -> dict[str, object]:
    return {
        "gpus": [gpu.name for gpu in situation.gpus],
        "driver": situation.driver or None,
        "os": situation.stated_os or None,
        "frameworks": [_framework_json(reported) for reported in situation.with_versions],
    }


def _framework_json(reported: ReportedFramework) -> dict[str, object]:
    return {
        "framework": reported.framework,
        "version": reported.version,
        "cuda": reported.cuda or None,
        "cudnn": reported.cudnn or None,
    }
