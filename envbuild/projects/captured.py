"""`captured` in envbuild.toml: an environment that works. It counts as a lock, ahead of the project's own."""

import re
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envbuild.core.decisions import package_of
from envbuild.core.versions import within
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.conda_yml import CONDA_FORGE, read_conda_entry
from envbuild.projects.project import Dependency, Reading
from envbuild.projects.requirements_txt import read_line
from envbuild.stack.request import CONFIG, read_cuda

ORIGIN = f"{CONFIG} (captured)"
SITES = ("lib/python*/site-packages", "Lib/site-packages")


def venvs_in(project: Path, matrix: Matrix) -> list[str]:
    """The folders of the project's root that hold an environment with a framework, and that envbuild did not make."""
    found = []
    for mark in (*project.glob("*/pyvenv.cfg"), *project.glob("*/conda-meta")):
        folder = mark.parent
        has_framework = any(any(folder.glob(f"{site}/{name}")) for site in SITES for name in matrix.framework_names)
        if has_framework and not (folder / "envbuild").is_dir():
            found.append(folder.name)
    return sorted(found)


def read_captured(reading: Reading, lines: tuple[str, ...]) -> None:
    """The project's files have been read. They still say where packages come from, and which others it needs."""
    declared, reading.requirements = reading.requirements, []
    own = {local.name for local in reading.locals}
    for line in lines:
        channel, is_conda, entry = line.partition("::")
        if line.startswith("python=="):
            reading.python = [line.removeprefix("python")]
        elif is_conda and re.fullmatch(r"[\w-]+", channel):
            read_conda_entry(reading, entry, ORIGIN, has_conda_forge=channel == CONDA_FORGE)
        elif package_of(line) not in own:
            read_line(reading, line, CONFIG, ORIGIN)
    renamed = [_by_usual_name(reading, dependency) for dependency in reading.requirements]
    captured = {dependency.name: dependency for dependency in renamed}
    reading.locked = [pin for pin in reading.locked if pin.name not in captured]
    reading.locked_links = {name: link for name, link in reading.locked_links.items() if name not in captured}
    reading.requirements = []
    for dependency in captured.values():
        dependency = dependency._replace(is_captured=True)
        if dependency.exact:
            pin = Requirement(f"{dependency.name}=={dependency.exact}")
            reading.locked.append(Dependency(pin, ORIGIN, is_captured=True))
        if variant := re.search(r"\+(cu\d+)$", dependency.exact):
            reading.cuda_hint = read_cuda(variant[1])
        if not reading.matrix.packages.is_pinned_by_framework(dependency.name):
            reading.requirements.append(_drop_specifier(dependency))
    reading.requirements += [
        _relax_for_capture(line, captured, reading) for line in declared if not _is_replaced(line, captured)
    ]
    reading.constraints = [_relax_for_capture(line, captured, reading) for line in reading.constraints]
    reading.overrides = [line for line in reading.overrides if line.name not in captured]


def _by_usual_name(reading: Reading, dependency: Dependency) -> Dependency:
    """The dependency under the name that the lock uses, such as tensorflow for tensorflow-gpu."""
    row = reading.matrix.packages.mend(dependency.name)
    if not row or not row.to or row.unpin:
        return dependency
    return dependency._replace(requirement=Requirement(f"{row.to}{dependency.requirement.specifier}"))


def _is_replaced(declared: Dependency, captured: dict[str, Dependency]) -> bool:
    """Both name a link, and the captured one has the commit."""
    return bool(declared.requirement.url and declared.name in captured and captured[declared.name].requirement.url)


def _relax_for_capture(declared: Dependency, captured: dict[str, Dependency], reading: Reading) -> Dependency:
    release = captured[declared.name].exact if declared.name in captured else ""
    if not release or within(release, str(declared.requirement.specifier)):
        return declared
    reading.notes.append(f"{declared.origin}: {declared.requirement} is set aside for the captured {release}.")
    return _drop_specifier(declared)


def _drop_specifier(dependency: Dependency) -> Dependency:
    requirement = Requirement(str(dependency.requirement))
    requirement.specifier = SpecifierSet()
    return dependency._replace(requirement=requirement, hashes=())
