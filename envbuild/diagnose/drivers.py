"""The driver that a CUDA needs and the CUDA that a driver runs, for a log that does not name the GPU."""

from envbuild.core.versions import at_least, major, numbers
from envbuild.diagnose.packages import installed_cuda, quoted
from envbuild.diagnose.situation import Situation
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.drivers import floor_driver


def driver_advice(situation: Situation, matrix: Matrix) -> list[str]:
    floors = {row.cuda: floor_driver(row.cuda, situation.os, matrix) for row in matrix.majors}
    cudas = sorted(floors, key=numbers)
    if not situation.driver:
        cuda = situation.asked_cuda or installed_cuda(situation, matrix)
        return _needs(cuda, situation, matrix) if cuda else [_all_needs(cudas, floors)]
    running = [cuda for cuda in cudas if at_least(situation.driver, floors[cuda])]
    later = [cuda for cuda in cudas if cuda not in running]
    if situation.asked_cuda:
        return _needs(situation.asked_cuda, situation, matrix)
    if not running or not later:
        return [_all_needs(later, floors)] if later else []
    opening = f"Driver {situation.driver} runs builds up to CUDA {running[-1]}. {_all_needs(later[:1], floors)}"
    return [opening, *_build_for(running[-1], situation, matrix)]


def _all_needs(cudas: list[str], floors: dict[str, str]) -> str:
    return " ".join(f"CUDA {cuda} needs driver {floors[cuda]} or later." for cuda in cudas)


def _needs(cuda: str, situation: Situation, matrix: Matrix) -> list[str]:
    """NVIDIA's images ask for the driver that came with their toolkit."""
    toolkit = matrix.toolkit(cuda)
    if situation.asked_cuda and toolkit:
        least = getattr(toolkit, situation.os)
        return [
            f"An image of CUDA {cuda} asks for driver {least} or later. Update to that, or take an older CUDA's tag."
        ]
    least = floor_driver(cuda, situation.os, matrix)
    return [f"CUDA {cuda} needs driver {least} or later."] if least else []


def _build_for(cuda: str, situation: Situation, matrix: Matrix) -> list[str]:
    """Of the installed release if it has one, and else of the newest that does."""
    installed = situation.installed[0]
    framework = matrix.framework(installed.framework)
    if not situation.names_a_framework or not framework.traits.cuda_is_built_in:
        return []
    for release in sorted(framework.releases, key=lambda release: release != installed.version):
        for build in framework.builds(release):
            if build.cuda and major(build.cuda) == major(cuda) and build.platform.os == situation.os and build.index:
                requirement = quoted(f"{framework.name}=={build.pinned}", situation)
                index = f"{framework.traits.index}/{build.index}"
                return ["To keep this driver:", f"  pip install {requirement} --extra-index-url {index}"]
    return []
