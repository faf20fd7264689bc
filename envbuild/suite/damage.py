"""Libraries that are missing from an installation or were replaced. The audit, doctor and the suite share this.

It matters because the loader does not see all of them: an incomplete cuDNN can compute wrong numbers with no error.
"""

from __future__ import annotations

import abc
import posixpath
import re
from collections import defaultdict
from typing import Iterable, NamedTuple, Sequence

from ..core.findings import FAIL, WARN, Finding
from ..core.wheels import File, Wheel
from .config import LibrarySet, WheelPatterns


class Files(abc.ABC):
    """The libraries of this machine, or of an image."""

    @abc.abstractmethod
    def file(self, path: str) -> File | None:
        """None if there is no such file."""

    @abc.abstractmethod
    def beside(self, path: str) -> list[str]:
        """The names in a library's folder, and in that of the file which it links to."""

    @abc.abstractmethod
    def on_loader_path(self, name: str) -> bool: ...


class Damage(NamedTuple):
    finding: Finding
    paths: tuple[str, ...]


def is_gpu_wheel(wheel: Wheel, rules: WheelPatterns) -> bool:
    if re.fullmatch(rules.gpu_wheels, wheel.name):
        return True
    return any(re.fullmatch(rules.gpu_libraries, _name(library.path)) for library in wheel.libraries)


def damaged_wheels(wheels: Sequence[Wheel], files: Files, rules: WheelPatterns) -> list[Damage]:
    """Each wheel's libraries against its RECORD."""
    versions = defaultdict(list)
    for wheel in wheels:
        versions[wheel.site, wheel.name].append(wheel)
    found = []
    for same_name in versions.values():
        each = [[*_missing(wheel, files, rules), *_replaced(wheel, wheels, files, rules)] for wheel in same_name]
        if all(each):  # an upgrade can leave the old RECORD behind, beside a new one that holds
            found += each[-1]
    return found


def incomplete_sets(
    paths: Iterable[str], wheels: Sequence[Wheel], files: Files, rules: WheelPatterns, known: Sequence[Damage] = ()
) -> list[Damage]:
    """Those of the libraries that lack a part which they open by name. This needs no RECORD."""
    owners = {library.path: wheel for wheel in wheels for library in wheel.libraries}
    reported = [path for damage in known if damage.finding.severity == FAIL for path in damage.paths]
    found = {}
    for path in sorted(paths, key=len):
        for group in rules.sets:
            owner, folder = owners.get(path), posixpath.dirname(path)
            if not re.fullmatch(group.pattern, _name(path)) or (folder, group) in found:
                continue
            if owner and group.partial_in and re.fullmatch(group.partial_in, owner.name):
                continue
            absent = [posixpath.join(folder, part) for part in _absent_parts(path, group, files)]
            absent = [part for part in absent if not any(other.startswith(part) for other in reported)]
            if absent:
                found[folder, group] = _incomplete(path, absent, group, owner)
    return list(found.values())


def _absent_parts(path: str, group: LibrarySet, files: Files) -> list[str]:
    main = files.file(path)
    if main is None:
        return []
    # auditwheel puts a hash into the names of the libraries that it bundles.
    names = [re.sub(r"-[0-9a-f]{8}\.so", ".so", name) for name in files.beside(path)]
    absent = [part for part in group.parts if not any(name.startswith(part) for name in names)]
    if len(absent) == len(group.parts) and not main.may_open_others:
        return []  # a stub to link with
    return absent


def _incomplete(path: str, absent: list[str], group: LibrarySet, owner: Wheel | None) -> Damage:
    folder = posixpath.dirname(path)
    if owner:
        where = f"of {owner}"
        fix = _reinstall(owner)
    else:
        where = f"in {folder}"
        fix = f"Install {group.name} again, with all of its libraries in {folder}."
    message = f"The {group.name} {where} lacks {_listed(absent)}, which {_name(path)} opens by name. {group.effect}"
    return Damage(Finding("missing-library", FAIL, message, fix), tuple(absent))


def _missing(wheel: Wheel, files: Files, rules: WheelPatterns) -> list[Damage]:
    inside = [library.path for library in wheel.libraries if library.path.startswith(wheel.site)]
    missing = [path for path in inside if files.file(path) is None]
    if not missing:
        return []
    needed = [path for path in missing if not re.fullmatch(rules.spare, _name(path))]
    message = f"{wheel} lacks {_listed(needed or missing)}, which it was installed with."
    if not needed:
        severity, remark = WARN, "Training does not usually load that."
    elif missing == inside and all(files.on_loader_path(_name(path)) for path in needed):
        severity, remark = WARN, "Another copy on the loader's path will be used."
    else:
        severity, remark = FAIL, _effect(needed, rules)
    finding = Finding("missing-library", severity, f"{message} {remark}".strip(), _reinstall(wheel))
    return [Damage(finding, tuple(missing))]


def _replaced(wheel: Wheel, wheels: Sequence[Wheel], files: Files, rules: WheelPatterns) -> list[Damage]:
    """People strip and swap libraries on purpose, so this fails only where the result cannot work."""
    changed = {}
    for library in wheel.libraries:
        file = files.file(library.path)
        if file and file.differs_from(library):
            changed[library.path] = file
    if not changed:
        return []
    broken = [path for path, file in changed.items() if not file.is_whole]
    if not broken and re.fullmatch(rules.wrong_records, f"{wheel.name} {wheel.version}"):
        return []
    message = f"{_listed(changed)} of {wheel} changed after it was installed."
    finding = Finding("replaced-library", WARN, message, f"Unless that was meant: {_reinstall(wheel)}")
    other = _overwritten_by(wheel, wheels, changed)
    mixed = _mixed_set(wheel, list(changed), rules)
    if broken:
        message = f"{_listed(broken)} of {wheel} was cut short or overwritten, and cannot be loaded."
        finding = Finding("replaced-library", FAIL, message, _reinstall(wheel))
    elif other:
        message = f"{other} has overwritten {_listed(changed)} of {wheel}."
        finding = Finding("replaced-library", WARN, message, "Uninstall both, then install the one that you need.")
    elif mixed:
        message += f" The rest of {mixed.name} did not, and its parts must be of one build."
        finding = Finding("replaced-library", FAIL, message, _reinstall(wheel))
    return [Damage(finding, tuple(changed))]


def _overwritten_by(wheel: Wheel, wheels: Sequence[Wheel], changed: dict[str, File]) -> Wheel | None:
    for other in wheels:
        shared = [library for library in other.libraries if library.path in changed]
        theirs = {library.path for library in shared if not changed[library.path].differs_from(library)}
        if other is not wheel and theirs == set(changed):
            return other
    return None


def _mixed_set(wheel: Wheel, changed: list[str], rules: WheelPatterns) -> LibrarySet | None:
    for group in rules.sets:
        members = {library.path for library in wheel.libraries if _name(library.path).startswith(group.parts)}
        if members.intersection(changed) and members.difference(changed):
            return group
    return None


def _effect(paths: list[str], rules: WheelPatterns) -> str:
    for group in rules.sets:
        if any(_name(path).startswith(group.parts) for path in paths):
            return group.effect
    return ""


def _reinstall(wheel: Wheel) -> str:
    return (
        f"Run `pip install --force-reinstall --no-deps {wheel.name}=={wheel.version}` "
        "with the index that it came from. In an image, take out the step that changes the file."
    )


def _name(path: str) -> str:
    return posixpath.basename(path)


def _listed(paths: Iterable[str]) -> str:
    names = [_name(path) for path in paths]
    if len(names) > 4:
        return f"{', '.join(names[:3])} and {len(names) - 3} more"
    return ", ".join(names)
