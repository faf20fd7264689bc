"""CUDA extensions, compiled for real. No kernel is run, since there is no GPU."""

import shutil

import pytest

from tests.full.test_images import build, make, python_in, room_on_disk  # noqa: F401
from tests.support.running import FIXTURES, result, shell

pytestmark = [pytest.mark.full, pytest.mark.engine]


def architectures(built, name):
    (package,) = [one for one in built["audit"]["packages"] if one["name"].replace("_", "-").startswith(name)]
    return {arch for file in package["files"] for arch in file["archs"]}


def test_cuda_11_with_debians_nvcc(tmp_path):
    shutil.copytree(FIXTURES / "extension", tmp_path / "extension")
    packages = "torch==2.0.1\n./extension\ntorch-scatter\ndeepspeed<0.15\n"
    make(tmp_path, "3.11", "--gpu", "a100", requirements=packages)
    built = build(tmp_path)
    assert architectures(built, "doubler") == architectures(built, "torch-scatter") == {"sm_80"}
    code = """
import torch, deepspeed, doubler, torch_scatter
from torch.utils.cpp_extension import load
csrc = f"{deepspeed.__path__[0]}/ops/csrc"  # with no GPU, its own builder would compile for the CPU
sources = [f"{csrc}/adam/fused_adam_frontend.cpp", f"{csrc}/adam/multi_tensor_adam.cu"]
macros = [f"-DVERSION_GE_1_{minor}" for minor in (1, 3, 5)]
fused = load("fused_adam", sources, extra_include_paths=[f"{csrc}/includes"], extra_cuda_cflags=macros)
largest, _ = torch_scatter.scatter_max(torch.tensor([1, 5, 2]), torch.tensor([0, 0, 1]))
print(largest.tolist(), torch_scatter.cuda_version)
print(callable(fused.multi_tensor_adam))
"""
    assert python_in(built["image"], code).splitlines()[-2:] == ["[5, 2] 11080", "True"]

    # This moves a package that torch requires.
    make(tmp_path, "3.11", "--gpu", "a100", requirements=f"{packages}networkx<3\n")
    again = result("build", "--apt-mirror", "base", "--no-audit", cwd=tmp_path)
    assert again["exit"] == 0
    assert again["image"] != built["image"]
    assert "Compiler jobs" not in again["stderr"]


def test_gsplat_compiles_its_kernels_at_run_time(tmp_path):
    made = make(tmp_path, "3.11", "--gpu", "rtx4090", "--driver", "580", requirements="torch\ngsplat==1.4.0\n")
    image = build(tmp_path)["image"]
    code = "from gsplat.cuda._backend import _C; print(callable(_C.rasterize_to_pixels_fwd))"
    printed = shell("docker", "run", "--rm", "--env", "MAX_JOBS=1", image, "python", "-c", code)
    assert made["verdict"] == "ok"
    assert printed.endswith("True\n")
