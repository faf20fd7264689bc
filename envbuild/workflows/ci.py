"""Writing a CI pipeline for a folder into its repository."""

import json
import re
from importlib import metadata
from pathlib import Path

from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact
from envbuild.folder.members import members
from envbuild.render.pipelines import Stages, pipeline
from envbuild.render.templates import load_templates, one_line
from envbuild.world.files import read_text, write_text


def write_pipeline(system: str, folder: Path, force: bool) -> str:
    """Returns a line that says where it went."""
    folder = folder.resolve()
    root = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder.parent)
    place = one_line(folder.relative_to(root).as_posix())
    if "${{" in place:
        raise BadInput(f"A pipeline would read the path {place!r} as an expression.", "Rename the folder.")
    locks = {path.relative_to(root).as_posix(): lock for path, lock in members(folder).items()}
    slug = re.sub(r"\W+", "-", place).strip("-") or "environment"
    name, remark = f".github/workflows/envbuild-{slug}.yml", ""
    stages = Stages()
    if system == "gitlab":
        main = read_text(root / ".gitlab-ci.yml")
        stages = Stages.among(_listed_stages(main or ""))
        if main is None or "envbuild make --ci gitlab" in main:
            name = ".gitlab-ci.yml"
        else:
            name = f".gitlab/envbuild-{slug}.yml"
            remark = f"; add `include: [{name}]` to .gitlab-ci.yml"
    text = pipeline(system, place, locks, _installed_from(), load_templates(), stages)
    if read_text(root / name) not in (None, text) and not force:
        raise BadInput(f"{root / name} exists and differs. It was left as it is.", "Overwrite it with --force.")
    write_text(root / name, text)
    return f"{root / name}{remark}"


def _listed_stages(text: str) -> list[str]:
    """The pipeline's stages, or None if the file cannot be read, which GitLab will report itself."""
    import yaml

    try:
        *_, document = yaml.load_all(text, yaml.BaseLoader)  # it passes over tags such as !reference
    except (yaml.YAMLError, ValueError, RecursionError):
        return []
    stages = document.get("stages") if isinstance(document, dict) else None
    if not isinstance(stages, list):
        return []
    return [name for name in stages if isinstance(name, str)]


def _installed_from() -> str:
    """The source of this envbuild, if a runner could install it from there too."""
    try:
        origin = json.loads(metadata.distribution("envbuild").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        return ""
    url, vcs = redact(origin.get("url", "")), origin.get("vcs_info")
    if not url.startswith("https://"):
        return ""
    return f"git+{url}@{vcs['commit_id']}" if vcs else url
