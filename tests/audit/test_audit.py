import io
import os
import tarfile
import zipfile

import pytest

from envbuild.binaries.archives import read_tar
from envbuild.core.errors import Unknown
from tests.support.index import wheel
from tests.support.running import FIXTURES, result

LIBRARIES = FIXTURES / "libraries"


def install(site, name, files):
    """`files` maps a path in the package to a fixture."""
    _, data = wheel(
        name, "1.0", files={path: (LIBRARIES / f"{source}.so").read_bytes() for path, source in files.items()}
    )
    zipfile.ZipFile(io.BytesIO(data)).extractall(site)


@pytest.mark.parametrize(
    ("name", "options", "exit", "causes"),
    [
        ("plain", "--gpu 4090", 0, []),
        ("plain", "--gpu h100", 1, ["arch-too-new"]),
        ("plain", "--gpu t4", 1, ["arch-too-old"]),
        ("ptx", "--gpu h100", 0, ["ptx-only"]),
        ("ptx", "--gpu h100 --driver 570", 1, ["driver-too-old"]),
        ("f", "--gpu b300", 0, []),
        ("f", "--gpu 5090", 1, ["arch-too-new"]),
        ("needs-12", "--gpu a100", 0, []),  # a lone library is judged on its own code
        ("needs-13", "--gpu a100 --driver 535", 1, ["driver-too-old"]),
        ("empty", "--gpu t4", 1, ["cpu-build"]),
        ("empty", "", 3, ["no-gpu-code"]),
    ],
)
def test_a_library(name, options, exit, causes):
    answer = result("audit", LIBRARIES / f"{name}.so", *options.split())
    assert (answer["exit"], answer["causes"]) == (exit, causes)


def test_with_no_gpu_it_lists_those_served():
    answer = result("audit", LIBRARIES / "plain.so")
    assert [gpu["capability"] for gpu in answer["serves"]] == ["8.0", "8.6", "8.9"]
    assert answer["packages"][0]["files"][0]["archs"] == ["sm_80", "sm_86"]


def test_ptx_from_a_toolkit_that_fails_on_the_gpu_is_no_pass(tmp_path):
    data = bytearray((LIBRARIES / "ptx.so").read_bytes())
    entry = data.index(bytes.fromhex("50ed55ba")) + 16
    data[entry + 24 : entry + 32] = bytes([4, 0, 6, 0, 70, 0, 0, 0])  # PTX 6.4 for compute_70, as CUDA 10.1 writes
    (tmp_path / "old.so").write_bytes(data)
    assert result("audit", tmp_path / "old.so", "--gpu", "t4")["causes"] == ["ptx-only"]
    assert result("audit", tmp_path / "old.so", "--gpu", "a100")["causes"] == ["arch-too-new"]


def test_a_wheel_and_a_damaged_one(tmp_path):
    name, data = wheel("ext", "1.0", files={"../../ext/_C.so": (LIBRARIES / "plain.so").read_bytes()})
    (tmp_path / name).write_bytes(data)
    assert result("audit", tmp_path / name, "--gpu", "a100")["verdict"] == "ok"
    (tmp_path / name).write_bytes(data[:-40])
    assert result("audit", tmp_path / name, "--gpu", "a100")["exit"] == 2
    assert os.listdir(tmp_path) == [name]


def test_a_wheel_of_absurd_size_is_refused(tmp_path):
    name, data = wheel("bomb", "1.0", files={"bomb.so": bytes(200 << 20)})
    (tmp_path / name).write_bytes(data)
    assert "far more" in result("audit", tmp_path / name)["text"]


def test_an_environment_is_judged_by_package_without_false_alarms(tmp_path):
    install(tmp_path, "good", {"good/_C.so": "plain", "good/_hopper.so": "a", "good/libnvshmem_x.so": "f"})
    install(tmp_path, "bitsandbytes", {"b/libbitsandbytes_cuda118.so": "plain", "b/libbitsandbytes_cuda130.so": "f"})
    assert result("audit", tmp_path, "--gpu", "a100")["verdict"] == "ok"
    install(tmp_path, "stale", {"stale/_C.so": "stray"})
    answer = result("audit", tmp_path, "--gpu", "a100")
    assert answer["causes"] == ["arch-too-new"]
    assert "stale 1.0" in answer["text"]


def test_missing_libraries_and_clashes(tmp_path):
    install(tmp_path, "old", {"old/_C.so": "needs-12"})
    install(tmp_path, "carrier", {"elsewhere/libcudnn.so.8": "stand-in", "libs/libcudart.so.12": "stand-in"})
    answer = result("audit", tmp_path, "--gpu", "a100")
    assert answer["causes"] == ["missing-library"]
    assert "libcudnn.so.8, which is in" in answer["text"]
    path = {"LD_LIBRARY_PATH": tmp_path / "elsewhere"}
    assert result("audit", tmp_path, "--gpu", "a100", env=path)["verdict"] == "ok"  # libcuda is expected to be absent
    install(
        tmp_path, "new", {"new/_C.so": "needs-13", "libs/libcudart.so.13": "stand-in", "libs/libcudnn.so.9": "stand-in"}
    )
    assert result("audit", tmp_path, "--gpu", "a100", env=path)["causes"] == ["cudnn-mismatch", "cuda-mismatch"]


def test_loops_pipes_and_truncated_files_are_findings(tmp_path):
    install(tmp_path, "good", {"good/_C.so": "plain"})
    (tmp_path / "cut.so").write_bytes((LIBRARIES / "plain.so").read_bytes()[:5000])
    (tmp_path / "again").symlink_to(tmp_path)
    (tmp_path / "loop.so").symlink_to("loop.so")
    os.mkfifo(tmp_path / "pipe.so")
    answer = result("audit", tmp_path, "--gpu", "a100")
    assert (answer["exit"], answer["causes"]) == (3, ["unreadable", "unreadable"])


@pytest.mark.parametrize("keep", [1024, 3000, 512 + 20480])
def test_a_tar_stream_that_ends_early_is_not_taken_for_whole(tmp_path, keep):
    with tarfile.open(tmp_path / "all.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in ("plain", "a", "f"):
            archive.add(LIBRARIES / f"{name}.so", f"lib/{name}.so")
    with (tmp_path / "all.tar").open("rb") as whole:
        assert len(read_tar(whole).libraries) == 3
    (tmp_path / "cut.tar").write_bytes((tmp_path / "all.tar").read_bytes()[:keep])
    with (tmp_path / "cut.tar").open("rb") as cut, pytest.raises(Unknown):
        read_tar(cut)


def test_a_package_behind_a_link_is_read_and_a_damaged_one_is_not_called_a_cpu_build(tmp_path):
    site = tmp_path / "site"
    install(site, "torch", {"torch/libtorch_cpu.so": "empty", "torch/libtorch_cuda.so": "plain"})
    install(site, "other", {"other/a.so": "ptx"})
    (site / "torch").rename(tmp_path / "torch")
    (site / "torch").symlink_to(tmp_path / "torch")
    assert result("audit", site, "--gpu", "h100")["causes"][0] == "arch-too-new"
    os.truncate(site / "torch/libtorch_cuda.so", 200)
    assert result("audit", site, "--gpu", "h100")["verdict"] == "unknown"


def test_a_cpu_framework_is_not_saved_by_other_packages_gpu_code(tmp_path):
    install(tmp_path, "torch", {"torch/lib/libtorch_cpu.so": "empty"})
    install(tmp_path, "torchvision", {"torchvision/_C.so": "plain"})
    assert result("audit", tmp_path, "--gpu", "a100")["causes"] == ["cpu-build"]
    install(tmp_path, "jaxlib", {"jaxlib/cuda/_linalg.so": "plain"})  # now it may be there only to load data
    answer = result("audit", tmp_path, "--gpu", "a100")
    assert (answer["verdict"], answer["notes"]) == ("ok", ["torch 1.0 is a CPU build."])


@pytest.mark.parametrize("name", ["torch_cuda.dll", "a-1-py3-none-any.whl", "linked"])
def test_what_was_not_read_is_not_called_a_cpu_build(tmp_path, name):
    if name == "linked":
        (tmp_path / name).symlink_to(LIBRARIES)
    else:
        (tmp_path / name).write_text("x")
    answer = result("audit", tmp_path, "--gpu", "a100")
    assert (answer["exit"], answer["causes"]) == (3, ["not-covered"])
    assert name in answer["text"]
