"""envbuild's lock beside uv's own export of a lock that uv made, with forks, groups, sources and a workspace."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from envbuild.core.markers import LINUX
from envbuild.projects.poetry import poetry_marker, poetry_range
from tests.support.index import wheel
from tests.support.making import pins
from tests.support.projects import TRAINS, make, settled, write
from tests.support.running import shell

ROOT = """[project]
name = "root"
version = "1"
requires-python = ">=3.10"
dependencies = ["torch<2.2; sys_platform == 'linux'", "torch>=2.2; sys_platform != 'linux'", "forked", "shared"]
[dependency-groups]
dev = ["numpy"]
train = ["tqdm"]
[tool.uv]
default-groups = ["train"]
exclude-dependencies = ["unwanted"]
constraint-dependencies = ["forked>=2; sys_platform != 'linux'", "forked<2; sys_platform == 'linux'"]
[tool.uv.workspace]
members = ["packages/*"]
[tool.uv.sources]
shared = {{ workspace = true }}
private = {{ index = "ours" }}
[[tool.uv.index]]
name = "ours"
url = "{url}/ours"
explicit = true
"""
ADDED_BY_RULES = ("numpy", "pip", "setuptools")
MEMBER = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {}\n'


@pytest.fixture
def workspace(dated, index):
    index.add("simple", wheel("forked", "1.0", ["unwanted"]), wheel("forked", "2.0"), on="2024-01-01")
    index.add("simple", wheel("unwanted", "1.0"), wheel("private", "9.0"), on="2024-01-01")
    index.add("ours", wheel("private", "1.0"))
    write({"pyproject.toml": ROOT.format(url=index.url)})
    write({"packages/shared/pyproject.toml": MEMBER.format("shared", ["private"])})
    write({"packages/trainer/pyproject.toml": MEMBER.format("trainer", ["shared", "torch"])})
    uv("lock")
    index.add("simple", wheel("forked", "1.1"), wheel("tqdm", "5.0"), on="2024-02-01")


def uv(*arguments):
    return shell(find_uv_bin(), *arguments, "--python", sys.executable)


def exported(*options):
    text = uv("export", "--frozen", "--no-hashes", "--no-emit-workspace", *options)
    lines = [Requirement(line) for line in re.findall(r"(?m)^\w.*", text)]
    return {line.name: str(line.specifier)[2:] for line in lines if not line.marker or line.marker.evaluate(LINUX)}


def locked(*options):
    made = make("--python", "3.11", "--platform", "amd64", *options)
    assert made["exit"] == 0, made["text"]
    return {name: release for name, release in pins().items() if name not in ADDED_BY_RULES}


def test_uv_lock(workspace):
    assert locked("-r", "uv.lock") == exported()


def test_the_pylock_that_uv_writes(workspace):
    """It has no word for an exclusion, so the package that `forked` requires comes back."""
    Path("pylock.toml").write_text(uv("export", "--frozen", "--format", "pylock.toml", "--no-emit-workspace"))
    assert locked("-r", "pylock.toml") == exported() | {"unwanted": "1.0"}


def test_a_member_finds_its_sibling_and_the_roots_sources(workspace):
    found = locked("-r", "packages/trainer/pyproject.toml")
    assert found["private"] == exported("--package", "trainer")["private"] == "1.0"


def test_poetrys_local_versions_and_patch_releases():
    assert poetry_range("^2.0.1+cu118") == ">=2.0.1,<3"
    marker = Requirement(f"a ; {poetry_marker({'python': '>=3.10.1'})}").marker
    assert marker.evaluate({"python_version": "3.10", "python_full_version": "3.10.9"})


def test_at_the_root_one_trainer_is_read_and_not_all(workspace):
    write({"packages/other/pyproject.toml": MEMBER.format("other", ["torch", "pyyaml"])})
    write({"packages/other/main.py": TRAINS.format("import yaml"), "packages/other/train.py": TRAINS.format("")})
    write({"packages/trainer/train.py": TRAINS.format("")})
    assert "pyyaml" not in locked("--entry", "packages/trainer/train.py", "--as-of", "today")
    assert "pyyaml" in locked("--entry", "packages/other/train.py")
    shutil.rmtree("gpu-env")
    locked("--as-of", "today")
    assert settled()["entry"] == ["../packages/other/train.py"]
