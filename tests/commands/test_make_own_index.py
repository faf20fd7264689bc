"""PyTorch's index as it is: wheels with no variant in their names, and 403 for what it lacks."""

from pathlib import Path

import pytest

from tests.support.index import torch_wheel, wheel
from tests.support.making import contents, install_lock, make_here, pins
from tests.support.running import PINNED_BASE

ARM = "py3-none-manylinux2014_aarch64"


@pytest.fixture
def lock(small, index):
    def locked(gpu, lines, *options):
        Path("r.txt").write_text("\n".join(lines.split()))
        where = ("--framework-index", f"{index.url}/whl", "--base-image", PINNED_BASE)
        return make_here("--gpu", gpu, "--driver", "580", "-r", "r.txt", *where, *options)

    return locked


def built(name, version, kind, requires, tag=ARM):
    return wheel(name, version, requires, {f"{name}.txt": kind}, tag)


def test_pytorchs_install_line_for_a_release_whose_torchaudio_has_no_variant(lock, index):
    index.add("simple", torch_wheel("1.8.1", "10.2", "sm_70"), wheel("torchaudio", "0.8.1", ["torch==1.8.1"]))
    index.add("simple", wheel("torchvision", "0.9.1", ["torch==1.8.1"]))
    index.add("whl/cu111", torch_wheel("1.8.1+cu111", "11.1", "sm_80"), wheel("torchvision", "0.9.1+cu111"))
    assert lock("a100", "torch==1.8.1+cu111 torchvision==0.9.1+cu111 torchaudio==0.8.1")["exit"] == 0
    assert (pins()["torchvision"], pins()["torchaudio"]) == ("0.9.1+cu111", "0.8.1")


def test_a_tagged_pin_of_another_of_its_packages_and_one_that_has_no_page(lock, index):
    index.add("simple", wheel("torchtext", "0.13.1"), wheel("xformers", "0.0.16"))
    index.add("whl/cu116", wheel("torchtext", "0.13.1+cpu"))
    assert lock("a100", "torch==1.12.1+cu116 torchtext==0.13.1+cpu xformers")["exit"] == 0
    assert (pins()["torchtext"], pins()["xformers"]) == ("0.13.1+cpu", "0.0.16")
    assert b"/xformers/" not in contents()["requirements.lock"]
    assert (install_lock("site") / "torchtext-0.13.1+cpu.dist-info").is_dir()


def test_torchcodec_is_the_build_for_the_same_cuda_although_the_default_index_has_a_later_one(lock, index):
    index.add("simple", wheel("torchcodec", "0.15.0"), wheel("torchcodec", "0.17.0"))
    index.add("whl/cu126", wheel("torchcodec", "0.15.0+cu126"))
    assert lock("v100", "torch==2.14.1 torchcodec")["verdict"] == "ok"
    assert pins()["torchcodec"] == "0.15.0+cu126"


def test_on_arm_the_gpu_builds_have_the_names_of_the_cpu_builds(lock, index):
    index.add("simple", built("torch", "2.5.1", "cpu", []), built("torchvision", "0.20.1", "cpu", ["torch==2.5.1"]))
    index.add("whl/cu124", built("torch", "2.5.1", "gpu", [], "py3-none-linux_aarch64"))
    refused = lock("gh200", "torch==2.5.1 torchvision")
    assert refused["exit"] == 3
    assert "no torchvision 0.20.1 for cu124" in refused["text"]
    index.add("whl/cu124", built("torchvision", "0.20.1", "gpu", ["torch==2.5.1"]))
    assert lock("gh200", "torch==2.5.1 torchvision")["plan"]["variant"] == "cu124"
    assert contents()["requirements.lock"].count(b"--hash") == len(pins())
    before = contents()
    assert make_here()["exit"] == 0
    assert contents() == before
    site = install_lock("site", "--python-platform", "aarch64-manylinux_2_28")
    assert {(site / f"{name}.txt").read_text() for name in ("torch", "torchvision")} == {"gpu"}


def test_on_arm_triton_comes_from_there_where_the_default_index_has_none(lock, index):
    index.add("simple", built("torch", "2.7.1", "cpu", []), wheel("triton", "3.3.1", tag="py3-none-linux_x86_64"))
    index.add("whl/cu128", built("torch", "2.7.1+cu128", "gpu", ["triton==3.3.1"]), built("triton", "3.3.1", "gpu", []))
    assert lock("gh200", "torch==2.7.1")["exit"] == 0
    assert (install_lock("site", "--python-platform", "aarch64-manylinux_2_28") / "triton.txt").is_file()
