"""`smoke -- COMMAND` and `make smoke` in real engines. The real torch is mounted over the image's stand-in."""

import json
import os
from pathlib import Path

import pytest

from tests.support.confinement import contents
from tests.support.projects import write
from tests.support.running import result, run, shell
from tests.support.training import make_small
from tests.support.trials import STEPS, with_bytecode

pytestmark = [pytest.mark.engine, pytest.mark.framework]
CARELESS = f"""{STEPS}
import os, pathlib, shutil
assert os.environ["HF_TOKEN"] == "mine" and open("/workspace/data/rows").read() == "rows"
for path in "/workspace/out/last.pt", "/runs/last.pt", "/workspace/data/new", os.path.expanduser("~/last.pt"):
    torch.save(weight, path)
shutil.rmtree("/workspace/out")
pathlib.Path.home().joinpath(".cache/huggingface/hub/model").write_text("downloaded")
while True:
    step()
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top = tmp_path_factory.mktemp("a, trial")
    write({"project/out/last.pt": "a week's work", "runs/last.pt": "another", "set/rows": "rows"}, top)
    project = top / "project"
    index, image = make_small(project)
    with_bytecode("torch._dynamo")
    packages = shell(os.environ["ENVBUILD_TEST_PYTHON"], "-c", "import site; print(site.getsitepackages()[0])").strip()
    mounts = [f"{packages}:/real:ro", "../../runs:/runs", "../../set:/workspace/data"]
    with (project / "gpu-env/envbuild.toml").open("a") as file:
        file.write(f'command = "python train.py"\n[run]\nmounts = {json.dumps(mounts)}\nenv = ["PYTHONPATH=/real"]\n')
    assert result("make", cwd=project)["image"] == image
    assert result("build", "--apt-mirror", "base", "--no-audit", cwd=project)["exit"] == 0
    write({"train.py": CARELESS, "sub/note": ""}, project)
    index.close()
    yield top
    shell("docker", "rmi", "--force", image)


@pytest.mark.parametrize("how", ["saved", "typed", "make"])
def test_it_trains_on_copies_and_keeps_only_the_model_cache(how, built, tmp_path, monkeypatch):
    monkeypatch.chdir(built / "project")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("HF_TOKEN", "mine")
    before, options = contents(built), ["--device", "cpu", "--only", "first-steps", "--json"]
    if how == "make":
        printed = shell("make", "-s", "-C", "gpu-env", "smoke", "GPUS=none", f"ARGS={' '.join(options)}")
    elif how == "typed":
        printed = run("smoke", "../gpu-env", *options, "--", "python", "../train.py", cwd="sub").stdout
    else:
        printed = run("smoke", *options).stdout
    report = json.loads(printed)
    assert (report["verdict"], report["training"]["steps"]) == ("warn", 3), report["findings"]
    assert contents(built) == before
    assert [path.name for path in Path(tmp_path, "envbuild/home").rglob("*") if path.is_file()] == ["model"]
