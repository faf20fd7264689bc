"""Real environments, captured, installed elsewhere and compared; and a package that only conda-forge has."""

import asyncio
import platform
import sys
from pathlib import Path

import pytest
import rattler
from uv import find_uv_bin

from envbuild.machine.site_packages import read_site
from envbuild.resolve.conda import channel_url
from tests.support.projects import write
from tests.support.running import PINNED_BASE, result, shell
from tests.support.training import make_small

pytestmark = pytest.mark.full
UV = (find_uv_bin(), "--system-certs")
HERE = (
    "--gpu",
    "a100",
    "--driver",
    "580",
    "--pypi-only",
    "--platform",
    platform.machine(),
    "--base-image",
    PINNED_BASE,
)
COUNTS_EDGES = "import graph_tool; print(graph_tool.Graph([(0, 1), (1, 2)]).num_edges())"


def venv_with(path, *packages):
    shell(*UV, "venv", "--python", sys.executable, path)
    shell(*UV, "pip", "install", "--python", path, "--exclude-newer", "2026-07-15", *packages)


def require_same_or_listed(source, made, target):
    assert made["exit"] == 0, made["text"]
    installed = result("install", "--venv", target, "--no-audit")
    assert installed["exit"] == 0, installed["text"]
    before, after = read_site(str(source)), read_site(str(target))
    assert before.version == after.version
    listed = {move["name"] for move in made["moved"]}
    differing = {
        name for name in {*before.versions, *after.versions} if before.versions.get(name) != after.versions.get(name)
    }
    assert differing <= listed, made["plan"]["notes"]
    print(f"{len(before.versions)} packages, of which these differ: {sorted(differing.intersection(before.versions))}")


def test_a_venv(tmp_path):
    venv_with(tmp_path / "source", "jax", "flax", "pandas<2.3")
    require_same_or_listed(tmp_path / "source", result("make", *HERE, "--from", tmp_path / "source"), tmp_path / "copy")


def test_a_freeze(tmp_path):
    venv_with(tmp_path / "source", "torch", "transformers<5", "lightning")
    freeze = shell(*UV, "pip", "freeze", "--python", tmp_path / "source").encode()
    made = result("make", *HERE, "--python", platform.python_version(), "--from", "-", stdin=freeze)
    require_same_or_listed(tmp_path / "source", made, tmp_path / "copy")


def test_a_conda_prefix(tmp_path):
    async def create():
        specs = ["python 3.12.*", "jax", "jaxlib * cpu*", "tqdm", "pyyaml", "graph-tool-base"]
        records = await rattler.solve([channel_url()], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, tmp_path / "source", show_progress=False)

    asyncio.run(create())
    write({"train.py": f"import jax\n{COUNTS_EDGES}"})
    require_same_or_listed(tmp_path / "source", result("make", *HERE, "--from", tmp_path / "source"), tmp_path / "copy")
    assert shell(tmp_path / "copy/envbuild/run", "python", "train.py") == "2\n"


@pytest.mark.engine
def test_a_package_of_conda_forge_imports_in_an_image():
    index, _ = make_small(Path.cwd())
    file = Path("gpu-env/envbuild.toml")
    file.write_text(f'conda = ["graph-tool-base"]\n{file.read_text()}')
    image = result("make")["image"]
    built = result("build", "--apt-mirror", "base", "--network", "host", "--no-audit")
    index.close()
    assert built["exit"] == 0, built["text"]
    assert (
        shell("docker", "run", "--rm", "--network=none", image, "python", "-c", f"import numpy; {COUNTS_EDGES}")
        == "2\n"
    )
    shell("docker", "rmi", image)
