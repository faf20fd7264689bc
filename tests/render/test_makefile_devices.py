"""How the folder's Makefile asks for GPUs, on hosts of each kind."""

import subprocess
from pathlib import Path

import pytest

from tests.support.making import HEADLINE, make
from tests.support.running import shell

CDI, RUNTIME = 'nvidia.com/gpu=0 nvidia.com/gpu=all {"runc":{}}', 'nvidia.com/gpu=all {"nvidia":{},"runc":{}}'


def started(*variables, version="Docker version 28.3.0", info=""):
    """The arguments that `make smoke` gives an engine which answers so."""
    engine = Path("engine").absolute()
    answers = f"--version) echo {version};; info) echo '{info}';; run) echo \"$@\";;"
    engine.write_text(f"#!/bin/sh\ncase $1 in {answers} esac\n")
    engine.chmod(0o755)
    command = ["make", "-s", "-C", "gpu-env", "smoke", f"ENGINE={engine}", "device_files=", *variables]
    return " ".join(shell(*command).split())


def test_each_kind_of_host(small):
    make(*HEADLINE)
    assert "--gpus all" in started()
    assert "--gpus all" in started(info=RUNTIME)
    assert '--gpus "device=0,1"' in started("GPUS=0,1")
    by_name = "--device nvidia.com/gpu=0 --device nvidia.com/gpu=1 "
    assert by_name in started("GPUS=0,1", info=CDI)
    assert by_name in started("GPUS=cdi:0,1")
    assert by_name in started("GPUS=0,1", version="podman version 5.0")

    Path("dxg").touch()
    Path("dxg").chmod(0o666)
    wsl = f"device_files={Path('dxg').absolute()}"
    assert "CUDA_VISIBLE_DEVICES" not in started(wsl)
    assert "--group-add" not in started(wsl)
    for info, every in (("", "--gpus all"), (CDI, "--device nvidia.com/gpu=all")):
        line = started(wsl, "GPUS=1", info=info)
        assert every in line
        assert "--env CUDA_VISIBLE_DEVICES=1 " in line

    device = Path("nvidiactl").absolute()
    device.touch()
    device.chmod(0o660)
    assert f"--group-add {device.stat().st_gid} " in started(f"device_files={device}")
    assert "--group-add keep-groups" in started(f"device_files={device}", "you=5", version="podman version 5.0")
    assert "--group-add" not in started(f"device_files={device}", "GPUS=none")


@pytest.mark.full
@pytest.mark.index
def test_an_old_make_finds_docker(small, tmp_path):
    shell("micromamba", "create", "-qy", "-p", tmp_path / "old", "-c", "conda-forge", "make=4.2")
    make(*HEADLINE)
    (tmp_path / "old/bin/docker").write_text('#!/bin/sh\necho "docker $1"\n')
    (tmp_path / "old/bin/docker").chmod(0o755)
    command = [tmp_path / "old/bin/make", "-s", "-C", "gpu-env", "build"]
    done = subprocess.run(command, env={"PATH": f"{tmp_path}/old/bin:/usr/bin:/bin"}, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("docker build\n", "")
