"""The files that say what a build gets from the project."""

import posixpath
import re
from collections.abc import Iterable

from envbuild.matrix.locate import PACKAGE, shipped
from envbuild.projects.build_context import MANIFEST, Manifest
from envbuild.render.lockfiles import WRITTEN

_MODULES = ("build_context", "git_scope", "ignore_rules", "repository", "source_files")


def read_by_the_build(names: Iterable[str]) -> tuple[str, ...]:
    """Among a folder's files."""
    read = ("Dockerfile", "requirements.lock", "context", "image", "locks", "smoke")
    return tuple(sorted(name for name in names if name.partition("/")[0] in read))


def context_files(manifest: Manifest, others: Iterable[str]) -> dict[str, str]:
    """`others` are the names of the folder's other files."""
    copied = {f"context/envbuild/projects/{name}.py": PACKAGE / "projects" / f"{name}.py" for name in _MODULES}
    copied["context/__main__.py"] = shipped("templates") / "context_main.py"
    files = {name: path.read_text(encoding="utf-8") for name, path in copied.items()}
    manifest = manifest._replace(generated=read_by_the_build([*others, *files, MANIFEST]))
    return files | {MANIFEST: manifest.text(), "Dockerfile.dockerignore": _dockerignore(manifest)}


def _dockerignore(manifest: Manifest) -> str:
    """For an engine that is given the project's own folder."""
    if not manifest.is_listed:
        return f"# {WRITTEN}\n# Build with `make build`, which sends a copy of the project's source.\n*\n"
    paths = [posixpath.join(manifest.folder_in_context, name) for name in manifest.generated]
    paths += [posixpath.join(manifest.root_in_context, name) for name in manifest.recorded]
    included = [f"!{_as_pattern(posixpath.normpath(path))}" for path in paths]
    return "\n".join([f"# {WRITTEN}", "# Only what is listed goes to the build.", "*", *included, ""])


def _as_pattern(path: str) -> str:
    """No character can then turn it into another pattern, or be lost."""
    escaped = re.sub(r"[*?\[\]\\+(){}|^]", r"\\\g<0>", path)
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]|^\s|\s$", "?", escaped)
