"""The command that installs a package so that it fits the framework beside it."""

import re
import shlex
from collections.abc import Sequence
from string import Formatter

from envbuild.core.versions import PLATFORMS, agree, major, within
from envbuild.diagnose.culprit import Culprit
from envbuild.diagnose.situation import ReportedFramework, Situation
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.frameworks import Build
from envbuild.stack.sonames import wheels_brought
from envbuild.stack.stack import Stack
from envbuild.stack.wheel_choice import Releases
from envbuild.stack.wheel_fit import WheelHost, beside


def package_advice(culprit: Culprit, situation: Situation, matrix: Matrix) -> list[str]:
    if not culprit.row:
        return [
            f"The module at fault is {culprit.name}. Compile its package again beside this framework:",
            "  pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation PACKAGE_OR_FOLDER",
        ]
    if command := _first_filled(culprit.row.commands, _fields(culprit.name, situation, matrix)):
        return [f"The package at fault is {culprit.name}:", f"  {command}", culprit.row.note]
    return [f"The package at fault is {culprit.name}. {culprit.row.note}"]


def advice_for_the_driver(culprit: Culprit, situation: Situation, matrix: Matrix) -> list[str]:
    """Installing the same again would not help, so only a release that is known to fit is named."""
    opening = f"The package at fault is {culprit.name}. Take its build for a CUDA that the driver runs"
    if not situation.driver or situation.os != "linux":
        return [f"{opening}."]
    setting = _setting(situation, matrix)
    requirement = _requirement(culprit.name, setting, matrix)
    if not matrix.gpu_wheels.rows(re.split("[<>=]", requirement)[0]) or culprit.name in setting.from_own_index:
        return [f"{opening}."]
    fields = _fields(culprit.name, situation, matrix) | {"requirement": quoted(requirement, situation)}
    known = culprit.row.commands if culprit.row else ()
    commands = [command for command in known if "{requirement}" in command]
    command = _first_filled(commands, fields) or f"pip install {fields['requirement']}"
    return [f"{opening}:", f"  {command}"]


def _first_filled(commands: Sequence[str], fields: dict[str, str]) -> str:
    for command in commands:
        needed = {field for _, field, _, _ in Formatter().parse(command) if field}
        if needed <= set(fields):
            return command.format(**fields)
    return ""


def installed_cuda(situation: Situation, matrix: Matrix) -> str:
    """The CUDA of the framework that the log most likely ran. Empty if it does not show."""
    installed = situation.installed[0]
    build = installed_build(installed, situation, matrix)
    cuda = installed.cuda
    if build and not cuda:
        cuda = build.cuda
    if cuda == "cpu":
        return ""
    return cuda or situation.torch_cuda


def installed_build(installed: ReportedFramework, situation: Situation, matrix: Matrix) -> Build | None:
    """With no variant in the log, the default index's."""
    framework = matrix.framework(installed.framework)
    if not installed.version or installed.cuda == "cpu":
        return None
    release = next((known for known in framework.releases if agree(known, installed.version)), "")
    if not release:
        return None
    builds = [build for build in framework.builds(release) if build.cuda and build.platform.os == situation.os]
    if installed.cuda:
        builds = [build for build in builds if agree(build.cuda, installed.cuda)]
    else:
        builds = [build for build in builds if not build.index]
    return min(builds, key=lambda build: bool(build.index), default=None)


def _fields(name: str, situation: Situation, matrix: Matrix) -> dict[str, str]:
    """The values for a command's fields. One that the log does not settle is left out."""
    fields = {"name": name}
    if situation.gpus:
        capability = situation.gpus[0].capability
        fields |= {"arch": str(capability), "sm": str(capability).replace(".", "")}
    if cuda := installed_cuda(situation, matrix):
        fields["major"] = str(major(cuda))
    host = situation.host_of_extensions(matrix)
    fields["indexes"] = matrix.framework(host.framework).traits.index
    if build := installed_build(host, situation, matrix):
        fields |= {"torch": f"{host.framework}=={build.version}", "index": ""}
        if build.index:
            fields["index"] = f" --index-url {fields['indexes']}/{build.index}"
    setting = _setting(situation, matrix)
    if not setting.cuda or (name in matrix.families and not setting.torch):
        return fields
    if requirement := _requirement(name, setting, matrix):
        fields["requirement"] = quoted(requirement, situation)
    return fields


def _setting(situation: Situation, matrix: Matrix) -> WheelHost:
    """As far as the log shows it. The rows are of Linux wheels, whose CUDAs the Windows ones share."""
    cpu = next((gpu.cpu for gpu in situation.gpus if gpu.cpu), PLATFORMS[0].cpu)
    setting = WheelHost(cpu, situation.gpus, situation.driver, cuda=installed_cuda(situation, matrix))
    host = situation.host_of_extensions(matrix)
    build = installed_build(host, situation, matrix)
    if not build:
        return setting
    stack = Stack(matrix.framework(host.framework), build, build.cuda, build.cudnn)
    return beside(stack, situation.gpus, situation.driver, "")._replace(
        cpu=cpu, installed=wheels_brought(stack, matrix)
    )


def quoted(word: str, situation: Situation) -> str:
    if situation.os == "windows" and not re.fullmatch(r"[\w.=+-]+", word):
        return f'"{word}"'
    return shlex.quote(word)


def _requirement(name: str, setting: WheelHost, matrix: Matrix) -> str:
    """For the newest run of releases that fit. A package such as CuPy has a name for each CUDA."""
    wheels = matrix.gpu_wheels
    variants = [
        candidate
        for candidate in wheels.measured
        if name in (candidate, re.sub(wheels.rules.variant_suffix, "", candidate))
    ]
    if not variants:
        for row in matrix.framework(matrix.extensions.rules.framework).family:
            if row.name == name and setting.torch and within(setting.torch, row.versions):
                return name + row.releases
        return name
    for variant in sorted(variants, key=lambda candidate: (candidate == name, candidate), reverse=True):
        if requirement := Releases(variant, setting, matrix).newest_run():
            return requirement
    return ""
