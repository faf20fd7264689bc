import io
import sys
import venv
import zipfile

import pytest

from tests.support.index import torch_wheel, wheel
from tests.support.running import result

A100 = ("NVIDIA A100-SXM4-40GB", "535.104.05", "40960", "Disabled", "8.0")


@pytest.fixture
def doctor(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = tmp_path / f"env/lib/python3.{sys.version_info.minor}/site-packages"

    def examine(*wheels, **env):
        for _, data in wheels:
            zipfile.ZipFile(io.BytesIO(data)).extractall(site)
        for module in site.glob("*/__init__.py"):
            module.write_text("raise SystemExit('imported')")
        found = result("doctor", "--python", tmp_path / "env", "--engine", "no-such-engine", env=env)
        return {**found, "causes": [cause for cause in found["causes"] if cause not in ("no-engine", "low-disk")]}

    return examine


def test_a_framework_is_judged_from_its_files(doctor, nvidia_smi):
    nvidia_smi(A100)
    assert doctor(torch_wheel("2.5.1", "12.4", "sm_80"))["causes"] == []
    found = doctor(torch_wheel("2.5.1", "12.4", "sm_70"))
    assert found["causes"] == ["arch-too-new"]
    assert "envbuild make --gpu a100" in found["text"]
    assert doctor(torch_wheel("2.5.1", None, ""))["causes"] == ["cpu-build"]


def test_old_drivers_mixed_cards_mig_and_wsl(doctor, nvidia_smi):
    nvidia_smi(("Tesla K80", "470.82.01", "11441", "[N/A]"), ("NVIDIA A100 80GB PCIe", "470.82.01", "[N/A]", "Enabled"))
    found = doctor(torch_wheel("1.12.1", "11.6", "sm_80"), WSL_DISTRO_NAME="Ubuntu")
    assert [(gpu["capability"], gpu["memory_mib"]) for gpu in found["gpus"]] == [("3.7", 11441), ("8.0", None)]
    assert found["causes"] == ["arch-too-old", "mig"]
    assert found["wsl"]


def test_a_broken_driver(doctor, nvidia_smi):
    nvidia_smi(says="Failed to initialize NVML: Driver/library version mismatch")
    assert (doctor()["exit"], doctor()["causes"]) == (1, ["driver-broken"])


def test_jax_without_its_plugin_and_a_shadowed_cudnn(doctor, nvidia_smi, tmp_path):
    nvidia_smi(A100)
    assert doctor(wheel("jax", "0.6.2"), wheel("jaxlib", "0.6.2"))["causes"] == ["cpu-build"]
    cudnn = wheel("nvidia-cudnn-cu12", "9.10.2.21", files={"nvidia/cudnn/lib/libcudnn.so.9": ""})
    assert (
        doctor(cudnn, wheel("jax-cuda12-plugin", "0.6.2"), wheel("nvidia-cuda-runtime-cu12", "12.9.79"))["causes"] == []
    )
    (tmp_path / "libcudnn.so.9").touch()
    assert doctor(LD_LIBRARY_PATH=tmp_path)["causes"] == ["cudnn-mismatch"]


@pytest.mark.parametrize(
    ("options", "floor", "verdict"),
    [
        ("--params 760M --gpu gtx1080", 760e6 * 16, "fail"),
        ("--params 123,000,000 --gpu 2080ti", 123e6 * 16, "warn"),
        ("--params 7B --gpu a100 --shard zero3 --gpus 4", 7e9 * 4, "warn"),
        ("--params 7B --gpu t4 --shard zero1 --gpus 8 --precision bf16", 7e9 * 4.5, "fail"),
        ("--params 7e9 --gpu t4 --precision int4 --lora 40M", 3.5e9 + 40e6 * 8, "warn"),
        ("--params 1B --optimizer sgd", 8e9, "warn"),
        ("--params 1B --gpu sm_80", 16e9, "unknown"),
        ("--params 1B --gpu sm_80 --memory 12", 16e9, "fail"),
    ],
)
def test_fit(options, floor, verdict):
    answer = result("fit", *options.split())
    assert (answer["floor_bytes"], answer["verdict"]) == (floor, verdict)


def test_fit_lists_what_would_fit_and_promises_nothing():
    offered = [
        line.split(":")[0].split()
        for line in result("fit", "--params", "760M", "--gpu", "gtx1080")["text"].splitlines()
        if line.startswith("  --")
    ]
    assert len(offered) >= 4
    for options in offered:
        assert "never promise" in result("fit", "--params", "760M", "--gpu", "gtx1080", *options)["text"]


@pytest.mark.parametrize("options", ["--params many", "--params 0", "--params 1,5B", "--params 1B --precision int4"])
def test_fit_refuses(options):
    assert result("fit", *options.split())["exit"] == 2


@pytest.mark.parametrize(("gpu", "memory"), [("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 5), ("NVIDIA A10-4Q", 4)])
def test_a_part_of_a_gpu_has_its_own_memory(gpu, memory):
    answer = result("fit", "--params", "1B", "--gpu", gpu)
    assert (answer["causes"], answer["gpus"][0]["memory_gb"]) == (["out-of-memory"], [memory])


def test_on_a_split_card_fit_goes_by_the_instances(nvidia_smi):
    card = ("NVIDIA A100-SXM4-80GB", "550.54.15", "81920", "Enabled", "8.0")
    listing = "GPU 0: NVIDIA A100-SXM4-80GB (UUID: GPU-0)\n"

    def fit(params, visible=""):
        return result("fit", "--params", params, "--gpu", "auto", env={"CUDA_VISIBLE_DEVICES": visible})

    nvidia_smi(card, listing=listing)
    assert fit("1B")["causes"] == ["unknown-memory"]
    listing += "  MIG 3g.40gb     Device  0: (UUID: MIG-aa)\n  MIG 1g.10gb+me  Device  1: (UUID: MIG-bb)"
    nvidia_smi(card, listing=listing)
    assert "fits the 40 GB A100 and not the 10 GB one" in fit("1B")["text"]
    assert fit("3B")["causes"] == fit("1B", "MIG-bb")["causes"] == ["out-of-memory"]
