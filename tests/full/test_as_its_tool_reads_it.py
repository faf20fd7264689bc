"""envbuild's lock beside what Poetry, Pipenv and pixi say of a lock that they made, with forks, groups and sources."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest
import rattler
from packaging.requirements import Requirement
from uv import find_uv_bin

from envbuild.core.markers import LINUX
from envbuild.resolve.conda import channel_url
from tests.projects.conftest import dated  # noqa: F401
from tests.projects.test_as_uv_reads_it import ADDED_BY_RULES, locked
from tests.support.index import wheel
from tests.support.projects import write
from tests.support.running import shell

pytestmark = pytest.mark.full
POETRY = """[tool.poetry]
package-mode = false
[tool.poetry.dependencies]
python = ">=3.10,<3.14"
torch = [{{ version = "~2.1", platform = "linux" }}, {{ version = ">=2.2", platform = "darwin" }}]
forked = [{{ version = "^1.0", python = ">=3.10.1" }}, {{ version = "^2.0", python = "<3.10.1" }}]
private = {{ version = "*", source = "ours" }}
shared = {{ path = "shared", develop = true }}
[tool.poetry.group.train]
optional = true
[tool.poetry.group.train.dependencies]
tqdm = "*"
[[tool.poetry.source]]
name = "first"
url = "{url}/simple"
[[tool.poetry.source]]
name = "ours"
url = "{url}/ours"
priority = "explicit"
"""
SHARED = '[project]\nname = "shared"\nversion = "1"\ndependencies = ["pyyaml"]\n'
BUILT_BY_POETRY = '[build-system]\nrequires = []\nbuild-backend = "poetry.core.masonry.api"\n'
PIPFILE = """[[source]]
name = "first"
url = "{url}/simple"
verify_ssl = false
[[source]]
name = "ours"
url = "{url}/ours"
verify_ssl = false
[packages]
torch = "<2.2"
forked = "<2"
pyyaml = {{ version = "*", markers = "sys_platform == 'darwin'" }}
private = {{ version = "*", index = "ours" }}
[dev-packages]
tqdm = "*"
"""
PIXI = """[workspace]
channels = ["conda-forge"]
platforms = ["linux-64", "osx-arm64"]
conda-pypi-map = {{}}
[pypi-options]
index-url = "{url}/simple"
[dependencies]
python = "3.11.*"
[pypi-dependencies]
private = {{ version = "*", index = "{url}/ours" }}
[target.linux-64.pypi-dependencies]
torch = "<2.2"
forked = "<2"
[target.osx-arm64.pypi-dependencies]
forked = ">=2"
[feature.train.pypi-dependencies]
tqdm = "*"
[environments]
train = ["train"]
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    uv = [find_uv_bin(), "--system-certs"]
    shell(*uv, "venv", "--python", sys.executable, folder / "venv")
    shell(*uv, "pip", "install", "--python", folder / "venv", "poetry", "poetry-plugin-export", "pipenv")

    async def install_pixi():
        records = await rattler.solve([channel_url()], ["pixi"], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, folder / "conda", show_progress=False)

    asyncio.run(install_pixi())
    return [folder / "venv/bin", folder / "conda/bin"]


@pytest.fixture
def project(tools, dated, index, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, tools), os.environ["PATH"]]))
    monkeypatch.setenv("POETRY_VIRTUALENVS_CREATE", "false")
    monkeypatch.setenv("POETRY_KEYRING_ENABLED", "false")
    monkeypatch.setenv("WORKON_HOME", str(dated.parent / "pipenv"))
    index.add("simple", wheel("forked", "1.0"), wheel("forked", "2.0"), wheel("private", "9.0"), on="2024-01-01")
    index.add("ours", wheel("private", "1.0"))


def release_more(index):
    index.add("simple", wheel("forked", "1.1"), wheel("tqdm", "5.0"), on="2024-02-01")


def releases_in(text):
    system = LINUX | {"python_version": "3.11", "python_full_version": "3.11.9"}
    lines = [Requirement(line) for line in re.findall(r"(?m)^\w[\w.-]*==.*", text)]
    lines = [line for line in lines if not line.marker or line.marker.evaluate(system)]
    return {line.name: str(line.specifier)[2:] for line in lines if line.name not in ADDED_BY_RULES}


@pytest.mark.parametrize("groups", [(), ("train",)])
def test_poetry(project, index, groups):
    write({"pyproject.toml": POETRY.format(url=index.url), "shared/pyproject.toml": SHARED + BUILT_BY_POETRY})
    shell("poetry", "lock")
    release_more(index)
    exported = releases_in(shell("poetry", "export", "--without-hashes", *(f"--with={name}" for name in groups)))
    assert exported["private"] == exported["forked"] == "1.0"
    assert locked("-r", "poetry.lock", *(f"--group={name}" for name in groups)) == exported


@pytest.mark.parametrize("groups", [(), ("dev",)])
def test_pipenv(project, index, groups):
    Path("Pipfile").write_text(PIPFILE.format(url=index.url))
    shell("pipenv", "--python", sys.executable, "lock")
    release_more(index)
    exported = releases_in(shell("pipenv", "requirements", *(f"--{name}" for name in groups)))
    assert exported["private"] == exported["forked"] == "1.0"
    assert locked("-r", "Pipfile.lock", *(f"--group={name}" for name in groups)) == exported


@pytest.mark.parametrize("environment", ["default", "train"])
def test_pixi(project, index, environment):
    Path("pixi.toml").write_text(PIXI.format(url=index.url))
    pixi = {"env": os.environ | {"PIXI_TLS_ROOT_CERTS": "system"}}
    shell("pixi", "lock", **pixi)
    release_more(index)
    listed = json.loads(shell("pixi", "list", "--frozen", "--json", "--platform=linux-64", "-e", environment, **pixi))
    exported = {row["name"].replace("_", "-"): row["version"] for row in listed if row["kind"] == "pypi"}
    assert exported["private"] == exported["forked"] == "1.0"
    assert locked("-r", "pixi.lock", "--group", environment) == exported
