"""The part of a package's build files that decides how it is installed: its commands, metadata and compiler flags."""

import hashlib
import json
import re
from pathlib import Path

from envbuild.projects.buildfiles import parse_toml
from envbuild.world.files import read_text

_BUILD_SECTIONS = r"(?ms)^\[(?:metadata|options|build|bdist|egg_info|install).*?(?=^\[|\Z)"


def build_settings(package: Path) -> str:
    """A digest. The settings of linters and test runners, which share these files, have no part in it."""
    manifest = parse_toml(read_text(package / "pyproject.toml") or "", "pyproject.toml")
    system = manifest.get("build-system", {})
    builders = json.dumps(system or "setuptools", default=str).replace("-", "_")
    tools = {name: table for name, table in manifest.get("tool", {}).items() if name.replace("-", "_") in builders}
    sections = [text.strip() for text in re.findall(_BUILD_SECTIONS, read_text(package / "setup.cfg") or "")]
    settings = [system, manifest.get("project", {}), tools, sections, read_text(package / "setup.py")]
    return hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()
