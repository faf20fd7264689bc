"""Missing and replaced libraries in a Python on this machine."""

from envbuild.core.findings import Finding
from envbuild.machine.installed import installed_frameworks
from envbuild.machine.nvidia_smi import loadable_libraries
from envbuild.machine.site_packages import Site
from envbuild.machine.wheel_rules import wheel_rules
from envbuild.matrix.catalogue import Matrix
from envbuild.suite.installation import InstalledPackages


def damaged_libraries(site: Site, matrix: Matrix) -> list[Finding]:
    loadable = loadable_libraries()
    others = [str(path) for path in site.prefix.glob("lib/*.so*")]  # conda's
    frameworks = installed_frameworks(site.versions, matrix)
    if any(not installed.framework.traits.cuda_is_built_in for installed in frameworks):
        own = site.cuda_libraries()
        if not own:  # so it opens the machine's
            others += loadable.values()
    installation = InstalledPackages(site.path, others, wheel_rules(matrix), loadable)
    return [damage.finding for damage in installation.damage()]
