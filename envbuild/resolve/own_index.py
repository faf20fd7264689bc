"""A framework's own index, from which it and the packages that are built with it are taken page by page.

Some wheels there have the very name of a CPU build on the default index. Only their hashes tell the two apart, so a
package that is on such a page is locked with that page's hashes alone.
"""

from packaging.version import Version

from envbuild.core.errors import Unknown
from envbuild.core.versions import version, within
from envbuild.folder.pins import Pin, Pins
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.stack.plan import Plan
from envbuild.stack.requirements import supply
from envbuild.world.wheel_names import Link, parse_wheel


class OwnIndexFailed(Unknown):
    def __init__(self, plan: Plan, detail: str) -> None:
        command = plan.wanted.request._replace(pypi_only=True).command_line("make")
        super().__init__(
            "index-unreachable",
            f"{plan.stack} is only on {plan.stack.framework.name}'s own index, which did not give it.\n{detail}",
            "Name a mirror of that index with --framework-index, or choose among the default index's builds:\n"
            f"  {command}",
        )


class OwnIndex:
    """The folder of one variant."""

    def __init__(self, plan: Plan, resolver: Resolver) -> None:
        from envbuild.world.index import Index  # it brings in `requests`, which most locks do not need

        self._plan, self._framework, self._build = plan, plan.stack.framework, plan.stack.build
        self._index = Index(supply(plan.wanted, plan.stack, resolver.matrix).index, resolver.uv.settings)
        self._family = [row for row in self._framework.family if within(self._build.version, row.versions)]
        self._guests = [row for row in self._framework.guests if within(self._build.version, row.versions)]
        self._needed = [row.name for row in self._guests if row.needed_on == self._build.platform.cpu]
        if not self._links(self._framework.name):  # uv would find this out too, after retrying for ten seconds
            raise OwnIndexFailed(plan, f"{self._index.url} lists no {self._framework.name}.")

    def for_the_framework(self, question: ResolveInput) -> ResolveInput:
        """The plan, and not the project, says where these come from."""
        ours = {self._framework.name, *(row.name for row in self._family)}
        built_with_it = {*ours, *(row.name for row in self._guests)}
        question = question._replace(
            sourced=tuple(source for source in question.sourced if source.name not in ours),
            hashed=tuple(line for line in question.hashed if line.name not in built_with_it),
        )
        return self._with_pages(question, self._needed)

    def for_the_others(self, question: ResolveInput, pins: Pins) -> ResolveInput:
        """`pins` show which of them the project has. A guest stays at the release that it resolved to."""
        question = self._with_pages(question, [row.name for row in self._family if row.name in pins])
        for row in self._guests:
            pin = pins.get(row.name)
            if not pin or pin.url or row.needed_on or row.name in question.sources():
                continue
            for built in self._releases(row.name):
                if built.local and built.public == version(pin.version).public:
                    question = self._with_pages(question, [row.name]).plus(constraints=[f"{row.name}=={built}"])
                    break
        return question

    def caps(self, pins: Pins) -> list[str]:
        """The default index can have a later release, for another CUDA. These lead back to the one for this."""
        caps = []
        for row in self._family:
            pin = pins.get(row.name)
            if pin and pin.version and not self._files(pin):
                fitting = [built.public for built in self._releases(row.name) if within(built.public, row.releases)]
                caps += [f"{row.name}<={release}" for release in sorted(fitting, key=version)[-1:]]
        return caps

    def with_hashes(self, pins: Pins) -> Pins:
        required = {self._framework.name, *(row.name for row in self._family if row.tagged)}
        hashed = dict(pins)
        for name in (self._framework.name, *(row.name for row in self._family), *self._needed):
            pin = pins.get(name)
            if not pin or pin.url:
                continue
            if files := self._files(pin):
                hashes = tuple(f"sha256:{self._index.sha256(link)}" for link in files)
                hashed[name] = pin._replace(hashes=hashes, wheel=files[0].url, source="")
            elif name in required:
                detail = f"It has no {name} {pin.version} for {self._build.index}, and another build would not load."
                raise OwnIndexFailed(self._plan, detail)
        return hashed

    def _with_pages(self, question: ResolveInput, names: list[str]) -> ResolveInput:
        """It answers 403 for a package that it lacks, which uv takes for a fault. Its files' dates are no releases'."""
        names = [name for name in names if self._releases(name)]
        pages = [f"{self._index.url}/{name}/" for name in names]
        undated = names if question.as_of else []
        return question.plus(pages=pages, undated=undated)

    def _files(self, pin: Pin) -> list[Link]:
        return self._releases(pin.name).get(version(pin.version), [])

    def _releases(self, name: str) -> dict[Version, list[Link]]:
        """The releases with a wheel for the planned Python and platform."""
        releases: dict[Version, list[Link]] = {}
        for link in self._links(name):
            wheel = parse_wheel(link)
            if wheel and wheel.python in ("", self._plan.python) and wheel.platform in (None, self._build.platform):
                releases.setdefault(version(link.filename.split("-")[1]), []).append(link)
        return releases

    def _links(self, name: str) -> list[Link]:
        try:
            return self._index.links(name)
        except Unknown as error:
            raise OwnIndexFailed(self._plan, error.finding.message) from None
