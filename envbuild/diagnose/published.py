"""Why an installer found no wheel for a framework, by the builds that the matrix knows."""

import re
from typing import NamedTuple

from envbuild.core.versions import agree, at_least, numbers
from envbuild.diagnose.situation import ReportedFramework, Situation
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.matrix.records.frameworks import Build
from envbuild.stack.request import read_cuda

_REQUIREMENT = re.compile(r"([A-Za-z][\w-]*)(?:\[[\w,-]*\])?(?:===?(\d+(?:\.\d+){0,2})(?:\+(cu\d{2,3}))?)?")


class AskedRelease(NamedTuple):
    framework: Framework
    version: str
    variant: str

    @property
    def installed(self) -> ReportedFramework:
        return ReportedFramework(self.framework.name, self.version)


def asked_for(line: str, matrix: Matrix) -> AskedRelease | None:
    """The framework that an installer's complaint is about, if it is about one."""
    for match in _REQUIREMENT.finditer(line):
        if framework := matrix.framework_called(match[1].lower()):
            return AskedRelease(framework, match[2] or "", match[3] or "")
    return None


def relative_advice(line: str, matrix: Matrix) -> list[str]:
    """For a CUDA variant of a package that is published beside a framework."""
    for match in _REQUIREMENT.finditer(line):
        for framework in map(matrix.framework, matrix.framework_names):
            if match[3] and any(row.name == match[1] for row in framework.family):
                return [
                    f"A version that ends in +{match[3]} is only on {framework.name}'s own index:",
                    f"  pip install {match[0]} --extra-index-url {framework.traits.index}/{match[3]}",
                ]
    return []


def published_advice(asked: AskedRelease, situation: Situation, matrix: Matrix) -> list[str]:
    framework, python = asked.framework, situation.python
    matching = [release for release in framework.releases if not asked.version or agree(release, asked.version)]
    if not matching:
        return _download_page(framework)
    builds = _builds(framework, matching[0], situation)
    name = f"{framework.name} {matching[0]}"
    pythons = sorted({python for build in builds for python in build.pythons}, key=numbers)
    if not pythons:
        return []
    lines = [f"{name} has wheels for Python {pythons[0]} to {pythons[-1]}."]
    if python and python not in pythons:
        lines = [f"{name} has wheels for Python {pythons[0]} to {pythons[-1]}, and this is Python {python}."]
        usual = next((known for known in matrix.pythons if known in pythons), pythons[-1])
        lines += ["Make the environment with one of those:", f"  uv venv --seed --python {usual}"]
    if situation.glibc and not any(_runs_on(build, situation.glibc) for build in builds):
        lines = _glibc_advice(framework, builds, situation) or lines
    if asked.variant and framework.traits.index:
        lines += _variant_advice(asked, builds)
    return lines


def _runs_on(build: Build, glibc: str) -> bool:
    """Where a row gives no glibc, the measured builds of its release decide."""
    return bool(build.source) and at_least(glibc, build.glibc or "2")


def _glibc_advice(framework: Framework, builds: list[Build], situation: Situation) -> list[str]:
    needed = min((build.glibc for build in builds if build.glibc), key=numbers, default="")
    if not needed:
        return []
    opening = f"{framework.name} {builds[0].version} needs glibc {needed}, and this system has {situation.glibc}."
    for release in framework.releases:
        if any(_runs_on(build, situation.glibc) for build in _builds(framework, release, situation)):
            newest = f"  pip install {framework.name}=={release}"
            return [f"{opening} Use a newer system or a container, or the newest release that runs on it:", newest]
    return [f"{opening} Use a newer system or a container."]


def _download_page(framework: Framework) -> list[str]:
    for builds in framework.rows.values():
        for build in builds:
            if build.elsewhere:
                return [f"Its older CUDA builds are on its own page. Add: --find-links {build.elsewhere}"]
    return []


def _builds(framework: Framework, release: str, situation: Situation) -> list[Build]:
    builds = [build for build in framework.builds(release) if build.platform.os == situation.os]
    cpu = next((gpu.cpu for gpu in situation.gpus if gpu.cpu), "x86_64")
    return [build for build in builds if build.platform.cpu == cpu]


def _variant_advice(asked: AskedRelease, builds: list[Build]) -> list[str]:
    builds = sorted((build for build in builds if build.cuda), key=lambda build: numbers(build.cuda))
    if not builds:
        return []
    framework, cuda = asked.framework, read_cuda(asked.variant)
    same = [build for build in builds if agree(build.cuda, cuda)]
    if same:
        build = same[0]
        line = f"A version that ends in +{asked.variant} is only on {framework.name}'s own index:"
    else:
        build = next((build for build in builds if numbers(build.cuda) > numbers(cuda)), builds[-1])
        variants = ", ".join(dict.fromkeys(build.variant for build in builds))
        line = f"The matrix knows no {asked.variant} build of it, only {variants}. The nearest:"
    index = f"{framework.traits.index}/{build.variant}"
    return [line, f"  pip install {framework.name}=={build.version}+{build.variant} --extra-index-url {index}"]
