"""Choosing among a GPU package's measured releases."""

from envbuild.core.findings import FAIL, Finding, verdict
from envbuild.core.versions import version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.partners import only
from envbuild.stack.wheel_fit import WheelHost, judge_wheel, torch_range


class Releases:
    """A package's releases as they stand in one setting. Each list is newest first."""

    def __init__(self, name: str, setting: WheelHost, matrix: Matrix) -> None:
        self.name, self.setting, self.matrix = name, setting, matrix
        self.rows = matrix.gpu_wheels.releases(name, setting.cpu)

    def judge(self, release: str) -> list[Finding]:
        return judge_wheel(self.name, release, self.rows[release], self.setting, self.matrix)

    def offered(self, versions: str = "") -> list[str]:
        """Those that an installer could take for this Python and this torch."""
        offered = []
        for release, rows in self.rows.items():
            pythons, python = rows[0].pythons, self.setting.python
            if rows[0].yanked or not within(release, versions) or (python and pythons and python not in pythons):
                continue
            if torch_range(self.name, release, rows, self.setting.torch, self.matrix) is None:
                offered.append(release)
        return offered

    def fitting(self, versions: str = "") -> list[str]:
        return [release for release in self.offered(versions) if verdict(self.judge(release)) != FAIL]

    def admitting(self, releases: list[str]) -> str:
        """A requirement that admits just these."""
        return self.name + only(releases, list(self.rows))

    def newest_run(self) -> str:
        """A requirement for the newest releases that fit with no gap between them. Empty if none fits."""
        fitting = self.fitting()
        if not fitting:
            return ""
        known = [release for release, rows in self.rows.items() if not rows[0].yanked]
        newest = oldest = known.index(fitting[0])
        while oldest + 1 < len(known) and known[oldest + 1] in fitting:
            oldest += 1
        clauses = []
        if oldest + 1 < len(known):
            clauses.append(f">={known[oldest]}")
        if newest > 0:
            clauses.append(f"<={known[newest]}")
        return self.name + ",".join(clauses)

    def nearest(self, release: str) -> str:
        """The fitting release with the fewest between it and this one. A tie goes to the newer."""
        order = sorted({version(release), *map(version, self.rows)})
        here = order.index(version(release))
        return min(self.fitting(), key=lambda other: abs(order.index(version(other)) - here), default="")

    def cudas_that_fit(self, versions: str = "") -> list[str]:
        """The CUDA majors beside which one of them could run on this hardware, newest first."""
        majors = sorted((row.cuda for row in self.matrix.majors), key=version, reverse=True)
        return [cuda for cuda in majors if self.beside_any(cuda).fitting(versions)]

    def beside_any(self, cuda: str) -> "Releases":
        """Beside some stack of that CUDA major."""
        here = self.setting
        return Releases(self.name, WheelHost(here.cpu, here.gpus, here.driver, cuda=cuda), self.matrix)

    def way_out(self, release: str) -> str:
        """Advice for a release that does not fit."""
        if nearest := self.nearest(release):
            return f"The nearest release that fits is {self.name}=={nearest}."
        lines = []
        if self.rows:
            lines.append(f"No release of {self.name} in the matrix fits here.")
        cudas = self.cudas_that_fit(f"=={release}") + self.cudas_that_fit()
        others = [cuda for cuda in cudas if cuda != self.setting.cuda.partition(".")[0]]
        if others:
            lines.append(f"Some are made for a stack with CUDA {others[0]}, which --cuda {others[0]} asks for.")
        lines += [row.instead for row in self.matrix.gpu_wheels.needs(self.name, release)]
        lines.append(self.matrix.gpu_wheels.traits(self.name).instead)
        return " ".join(filter(None, lines)) or f"Take a build of {self.name} that is made for this GPU and stack."
