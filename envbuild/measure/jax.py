"""JAX is pure Python. Each `cudaNN` extra names a plugin, whose small libraries show the architectures."""

import re

from packaging.requirements import Requirement

from envbuild.core.versions import series
from envbuild.matrix.records.cuda import ToolkitWheels
from envbuild.matrix.records.frameworks import Build
from envbuild.measure.wheel import Unreadable, binary_targets, least, member_text, named, open_range, requirements
from envbuild.world.wheel_names import Release, Shelf, releases


def read(release: Release, shelf: Shelf, nvidia: ToolkitWheels) -> list[Build]:
    with shelf.open(release.sample) as archive:
        metadata = member_text(archive, r"[^/]+\.dist-info/METADATA")
        extras = re.findall(r"^Provides-Extra: (cuda\d+)\s*$", metadata, re.M)
        wanted = {extra: requirements(archive, release.platform, extra) for extra in extras}
    builds = [_with_plugin(release, extra, listed, shelf, nvidia) for extra, listed in wanted.items()]
    return [build for build in builds if build] or [Build(release.version, release.platform)]


def _with_plugin(
    release: Release, extra: str, listed: dict[str, Requirement], shelf: Shelf, nvidia: ToolkitWheels
) -> Build | None:
    name = f"jax-{extra}-plugin"
    if name not in listed:
        return None
    plugins = [
        plugin
        for plugin in releases(shelf.wheels(name))
        if plugin.platform == release.platform and listed[name].specifier.contains(plugin.version)
    ]
    if not plugins:
        return None
    plugin = plugins[-1]
    with shelf.open(plugin.sample) as archive:
        archs = binary_targets(archive, r"[^/]+/_(linalg|prng)\.so")
        for plugin_extra in listed[name].extras:
            listed = listed | requirements(archive, release.platform, plugin_extra)
    cuda, cudnn = least(named(listed, nvidia.runtime)), named(listed, nvidia.cudnn)
    if not cuda or not cudnn:
        raise Unreadable(f"its {extra} extra requires no CUDA runtime or cuDNN")
    return Build(
        release.version,
        release.platform,
        cuda=series(cuda),
        cudnn=least(cudnn),
        archs=archs,
        pythons=plugin.pythons,
        glibc=plugin.sample.glibc,
        extra=extra,
        floating_cudnn=open_range(cudnn),
        source=plugin.sample.filename,
    )
