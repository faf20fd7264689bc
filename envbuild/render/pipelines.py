"""Files for building several environments together, and for CI."""

import json
import posixpath
from typing import NamedTuple

from envbuild.folder.lock import Lock
from envbuild.projects.build_context import MANIFEST
from envbuild.render.files import GIT_ATTRIBUTES
from envbuild.render.templates import Templates


class Stages(NamedTuple):
    """Of a GitLab pipeline, which may use only those that its project lists."""

    build: str = "build"
    smoke: str = "test"

    @classmethod
    def among(cls, listed: list[str]) -> "Stages":
        own, usual = [name for name in listed if name not in (".pre", ".post")], cls()
        if not own:
            return usual
        build = usual.build if usual.build in own else own[0]
        return cls(build, usual.smoke if usual.smoke in own[own.index(build) :] else build)


def group_files(locks: dict[str, Lock], templates: Templates) -> dict[str, str]:
    """Names are letters, digits and hyphens, so they need no quoting."""
    targets = {
        name: {"context": name, "tags": [lock.image], "platforms": [lock.plan.platform]} for name, lock in locks.items()
    }
    return {
        "docker-bake.hcl": templates.render("docker-bake.hcl", targets=targets),
        "Makefile": templates.render("group.Makefile", names=list(locks)),
        ".gitattributes": GIT_ATTRIBUTES,
    }


def pipeline(
    system: str, folder: str, locks: dict[str, Lock], source: str, templates: Templates, stages: Stages | None = None
) -> str:
    """Paths are from the repository's root. `source` is what pip installs envbuild from."""
    jobs = [
        {
            "folder": path,
            "name": lock.image.partition(":")[0],
            "copies_source": MANIFEST in lock.files,
            "dockerfile": _dockerfile_in_context(path, lock),
            "platform": lock.plan.platform,
        }
        for path, lock in locks.items()
    ]
    stages = stages or Stages()
    return templates.render(f"{system}.yml", folder=folder, jobs=jobs, source=source, stages=stages, quote=json.dumps)


def _dockerfile_in_context(folder: str, lock: Lock) -> str:
    context = posixpath.normpath(posixpath.join("/", folder, lock.context))
    return posixpath.relpath(posixpath.join("/", folder, "Dockerfile"), context)
