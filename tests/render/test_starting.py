"""The files that start a container without envbuild, and the [run] table that they follow."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from envbuild import api
from tests.support.making import HEADLINE, make
from tests.support.running import PINNED_BASE

TABLE = '[run]\ngpus = "1"\nmounts = ["../$data:/data:ro"]\nports = [6006]\nenv = ["MINE", "ODD=$HOME"]\n'
BOTH = ("--with", "compose", "--with", "devcontainer")


def add_table(text=TABLE):
    with Path("gpu-env/envbuild.toml").open("a") as file:
        file.write(text)


def test_compose_and_the_dev_container_follow_the_table(small):
    image = make(*HEADLINE, *BOTH)["image"]
    add_table()
    assert make(env={"MINE": "correct-horse"})["image"] == image
    assert make("--locked")["exit"] == 0
    texts = [Path("gpu-env", name).read_text() for name in ("compose.yaml", ".devcontainer/devcontainer.json")]
    service, container = yaml.safe_load(texts[0])["services"]["train"], json.loads(texts[1])
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"] == ["1"]
    assert (service["image"], service["ports"]) == (image, ["127.0.0.1:6006:6006"])
    assert (service["environment"]["ODD"], service["environment"]["MINE"]) == ("$$HOME", None)
    assert {'"device=1"', "--env=MINE", "--env=HF_TOKEN"} <= set(container["runArgs"])
    assert "source=${localWorkspaceFolder}/../$data,destination=/data,ro" in container["mounts"][1]
    assert "correct-horse" not in "".join(texts) + Path("gpu-env/Makefile").read_text()


def test_the_choice_is_kept_until_it_is_taken_out(small):
    api.make("a100", "torch", driver="580", base_image=PINNED_BASE, with_files=["compose"])
    make(*HEADLINE)
    assert Path("gpu-env/compose.yaml").exists()
    assert not Path("gpu-env/.devcontainer").exists()
    config = Path("gpu-env/envbuild.toml")
    config.write_text(config.read_text().replace('"compose",', ""))
    assert make()["exit"] == 0
    assert not Path("gpu-env/compose.yaml").exists()


@pytest.mark.parametrize("table", ["[run]\nmount = []", "[run]\nenv = ['A_TOKEN=abc']", "run = 1", "with = ['helm']"])
def test_a_wrong_table(small, table):
    make(*HEADLINE)
    add_table(table)
    assert make()["exit"] == 2


def test_one_environment_of_several_has_the_outer_table_and_project(small, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Path("gpu-env").mkdir()
    Path("$data").mkdir()
    add_table(f'base_image = "{PINNED_BASE}"\nwith = ["compose"]\n{TABLE}')
    add_table('[matrix]\ngpu = ["a100"]\nframework = ["torch"]\n')
    assert make()["exit"] == 0
    assert make("--locked")["exit"] == 0
    service = yaml.safe_load(Path("gpu-env/torch-a100/compose.yaml").read_text())["services"]["train"]
    assert [volume["source"] for volume in service["volumes"]] == ["./../..", "envbuild-home", "./../../$$data"]
    script = api.run(["true"], "gpu-env/torch-a100", on="apptainer:sif=a.sif", dry_run=True)["script"]
    assert f"source={small},destination=/workspace" in script
    assert f"source={small}/$data," in script


@pytest.mark.parametrize(
    ("name", "edit", "is_stale"),
    [
        ("r.txt", lambda text: text + "numpy\n", True),
        ("r.txt", lambda text: text.replace("\n", "\r\n"), False),
        ("gpu-env/envbuild.toml", lambda text: text.replace("a100", "h100"), True),
        ("gpu-env/envbuild.toml", lambda text: f'# was "h100"\n{text}{TABLE}', False),
    ],
)
def test_the_makefile_names_a_stale_lock(small, name, edit, is_stale):
    Path("r.txt").write_text("filelock\n")
    make(*HEADLINE, *BOTH, "-r", "r.txt")
    Path(name).write_bytes(edit(Path(name).read_text()).encode())
    done = subprocess.run(["make", "-s", "-C", "gpu-env", "build", "ENGINE=true"], capture_output=True, text=True)
    assert (done.returncode, os.path.basename(name) in done.stderr) == (0, is_stale)
