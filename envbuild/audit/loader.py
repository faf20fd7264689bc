"""Whether the CUDA libraries in an environment are whole, can be found, and belong together."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from envbuild.audit.needs import DriverNeed, libraries_in_use, linked_needs, measured_needs, opened_needs
from envbuild.audit.search import Loader, Search
from envbuild.audit.startup import Startup
from envbuild.binaries.tree import BinaryTree
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.machine.installed import installed_frameworks
from envbuild.machine.wheel_rules import wheel_rules
from envbuild.matrix.catalogue import Matrix
from envbuild.suite.damage import Damage, damaged_wheels, incomplete_sets, is_gpu_wheel


class Loading:
    def __init__(self, tree: BinaryTree, loader: Loader, matrix: Matrix) -> None:
        self._tree, self._matrix = tree, matrix
        self._search = Search(tree, loader)
        in_use = libraries_in_use(tree, matrix)
        self._linked = list(linked_needs(tree, in_use, matrix))
        self._opened = list(opened_needs(tree, in_use, matrix))
        self._startup = Startup(tree, in_use, matrix)
        self.notes: list[str] = []
        damage = self._damage()
        self.lost = {path for fault in damage if fault.finding.severity == FAIL for path in fault.paths}
        self._reported = {posixpath.basename(path) for path in self.lost}
        self.findings = [*(fault.finding for fault in damage), *self._missing(), *self._unopenable(), *self._clashes()]
        self.findings += self._unopenable_on_demand()

    def _damage(self) -> list[Damage]:
        """A second toolkit that nothing uses does no harm, so only wheels and what they load are examined."""
        tree, rules = self._tree, wheel_rules(self._matrix)
        with_code = {tree.package_of(path) for path, library in tree.libraries.items() if library.code.containers}
        wheels = [wheel for wheel in tree.intact_records() if is_gpu_wheel(wheel, rules) or wheel.name in with_code]
        found = damaged_wheels(wheels, self._search, rules)
        used = {library.path for wheel in wheels for library in wheel.libraries}
        used.update(path for path in tree.files if re.search(r"-packages/nvidia/\w+/lib/", path))
        used.update(self._search.find(need.soname, need.path) for need in self._of_python_packages())
        return found + incomplete_sets(sorted(used), wheels, self._search, rules, found)

    def _of_python_packages(self) -> list[DriverNeed]:
        """What Python packages load when they start, NVIDIA's own aside."""
        needs = [need for need in self._linked if need.path in self._tree.owners and not need.is_nvidias]
        needs = [need for need in needs if self._startup.needs(need.path)]
        return needs + [
            DriverNeed(opened.soname, opened.paths[0], self._tree.owners[opened.paths[0]]) for opened in self._opened
        ]

    def _missing(self) -> Iterator[Finding]:
        """A library that any other has loaded is found by its soname, which is how torch's extensions find CUDA."""
        loaded = {need.soname for need in self._linked if self._search.find(need.soname, need.path)}
        loaded |= self._search.outside | self._reported | self._renamed()
        frameworks = installed_frameworks(self._tree.packages, self._matrix)
        preloads = any(installed.framework.traits.cuda_is_built_in for installed in frameworks)
        required: dict[str, str] = {}
        optional: dict[str, set[str]] = defaultdict(set)
        for need in sorted(self._linked, key=lambda need: need.is_nvidias):
            if need.soname in loaded:
                continue
            in_a_wheel = self._is_in_nvidias_wheel(need.soname)
            # torch and JAX load NVIDIA's wheels themselves, and those wheels' needs along with them.
            if in_a_wheel and (preloads or need.is_nvidias):
                continue
            if self._startup.needs(need.path):
                required.setdefault(need.soname, need.owner)
            elif not in_a_wheel:  # a package that loads a module on demand can look there first, as CuPy does
                optional[need.owner].add(need.soname)
        for soname, owner in required.items():
            yield self._absent(soname, owner)
        for owner, sonames in optional.items():
            yield from self._optional(owner, sorted(sonames.difference(required)))

    def _renamed(self) -> set[str]:
        """The sonames of libraries that a wheel has copied in and links under another file name."""
        libraries = self._tree.libraries
        linked = {name for library in libraries.values() for name in library.links.needed}
        sonames = set()
        for path, library in libraries.items():
            file = posixpath.basename(path)
            if file in linked and file != library.links.soname:
                sonames.add(library.links.soname)
        return sonames

    def _is_in_nvidias_wheel(self, soname: str) -> bool:
        return any(self._tree.package_of(copy).startswith("nvidia-") for copy in self._search.copies(soname))

    def _optional(self, owner: str, sonames: list[str]) -> Iterator[Finding]:
        """The package starts. It lacks everyday operations without the toolkit's libraries, and not without add-ons."""
        add_on = re.compile("|".join(self._matrix.audit.add_ons))
        add_ons = [soname for soname in sonames if add_on.fullmatch(soname)]
        everyday = [soname for soname in sonames if soname not in add_ons]
        if add_ons:
            self.notes.append(f"{owner} starts without {', '.join(add_ons)}, which only optional modules need.")
        if everyday:
            message = f"{owner} starts, but its modules that need {', '.join(everyday)} will not load."
            yield Finding("missing-library", WARN, message, "If you use those, install the libraries for them.")

    def _unopenable(self) -> Iterator[Finding]:
        for opened in self._opened:
            if opened.soname in self._search.outside or opened.soname in self._reported:
                continue
            if not any(self._search.find(opened.soname, path) for path in opened.paths):
                yield self._absent(opened.soname, opened.owner)

    def _unopenable_on_demand(self) -> Iterator[Finding]:
        lacking: dict[str, list[str]] = defaultdict(list)
        for opened in measured_needs(self._tree, self._matrix):
            if opened.soname not in self._search.outside and not self._search.copies(opened.soname):
                lacking[opened.owner].append(opened.soname)
        for owner, sonames in lacking.items():
            message = f"{owner} starts, but on the GPU it opens {', '.join(sonames)}, which is not installed."
            fix = f"Install it, or a build of {owner.split()[0]} for the CUDA that is here."
            yield Finding("missing-library", WARN, message, fix)

    def _absent(self, soname: str, owner: str) -> Finding:
        if copies := self._search.copies(soname):
            folder = posixpath.dirname(copies[0])
            message = f"{owner} needs {soname}, which is in {folder} but not on the loader's path."
            return Finding("missing-library", FAIL, message, "Add that folder to LD_LIBRARY_PATH or /etc/ld.so.conf.d.")
        fix = f"Install it, or a build of {owner.split()[0]} for the CUDA that is here."
        return Finding("missing-library", FAIL, f"{owner} needs {soname}, which is not installed.", fix)

    def _clashes(self) -> Iterator[Finding]:
        needs, packages = self._of_python_packages(), self._tree.packages
        yield from _two_majors(needs, "libcu(?:dart|blas)", "CUDA", WARN)
        two_cudnns = list(_two_majors(needs, "libcudnn", "cuDNN", FAIL))
        yield from two_cudnns
        wheels = sorted(name for name in packages if name.startswith(f"{self._matrix.wheels.cudnn}-cu"))
        copies = {}
        for need in needs:
            if "libcudnn.so." in need.soname and (path := self._search.find(need.soname, need.path)):
                copies[path] = need.owner
        if len(wheels) > 1 and len({packages[name].split(".")[0] for name in wheels}) == 1:
            message = f"{' and '.join(wheels)} install the same files, so one has overwritten the other."
            fix = "Uninstall both, then install the one for your framework's CUDA."
            yield Finding("cudnn-mismatch", FAIL, message, fix)
        elif len(copies) > 1 and not two_cudnns:
            listed = " and ".join(f"{owner} loads {path}" for path, owner in sorted(copies.items()))
            yield Finding("cudnn-mismatch", WARN, f"{listed}; whichever comes first serves both.", "Keep one copy.")


def _two_majors(needs: list[DriverNeed], stem: str, what: str, severity: str) -> Iterator[Finding]:
    users: dict[str, str] = {}
    for need in needs:
        if match := re.fullmatch(rf"{stem}\.so\.(\d+).*", need.soname):
            users.setdefault(match[1], need.owner)
    if len(users) > 1:
        listed = " and ".join(f"{owner} uses {what} {number}" for number, owner in sorted(users.items()))
        fix = "Install builds of both for one CUDA, or use them in separate processes."
        yield Finding(f"{what.lower()}-mismatch", severity, f"{listed}; both would meet in one process.", fix)
