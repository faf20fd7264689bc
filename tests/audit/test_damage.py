"""Missing and replaced libraries. The audit of a folder, that of an image, and doctor must give one answer."""

import os
import shutil
import sys
import tarfile
import venv

import pytest

from envbuild.audit.loader import Loading
from envbuild.audit.search import Loader
from envbuild.binaries.archives import read_folder, read_tar
from envbuild.core.findings import verdict
from envbuild.core.wheels import SMALL
from envbuild.machine.wheel_rules import wheel_rules
from envbuild.suite.installation import InstalledPackages
from tests.support.running import result
from tests.support.wheels import CUDNN, install, install_cudnn, install_nvrtc, library

ENGINES = f"{CUDNN}/libcudnn_engines_precompiled.so.9"


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / f"env/lib/python3.{sys.version_info.minor}/site-packages"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def found(site, tmp_path, matrix):
    def find():
        with tarfile.open(tmp_path / "image.tar", "w") as archive:
            archive.add(tmp_path / "env", str(tmp_path / "env"))
        with (tmp_path / "image.tar").open("rb") as stream:
            of_image = Loading(read_tar(stream), Loader(), matrix).findings
        of_folder = Loading(read_folder(site), Loader(), matrix).findings
        of_python = [damage.finding for damage in InstalledPackages([str(site)], [], wheel_rules(matrix)).damage()]
        assert of_image == of_folder == of_python
        return verdict(of_image), "\n".join(finding.text() for finding in of_image)

    return find


def test_a_missing_part_of_cudnn_is_one_finding_that_names_the_wheel(site, found):
    install_cudnn(site)
    install_nvrtc(site)
    assert found() == ("ok", "")
    (site / ENGINES).unlink()
    severity, text = found()
    assert (severity, text.count("[missing-library]")) == ("fail", 1)
    assert "libcudnn_engines_precompiled.so.9" in text
    assert "--no-deps nvidia-cudnn-cu13==9.19.0.56" in text


@pytest.mark.parametrize("path", [ENGINES, "nvidia/cu13/lib/libnvrtc-builtins.so.13.0"])
@pytest.mark.parametrize("record", ["removed", "emptied"])
def test_what_is_opened_by_name_is_missed_without_a_record(site, found, path, record):
    for about in (install_cudnn(site), install_nvrtc(site)):
        if record == "removed":
            shutil.rmtree(about)
        else:
            (about / "RECORD").write_text("")
    assert found() == ("ok", "")
    (site / path).unlink()
    severity, text = found()
    assert severity == "fail"
    assert os.path.basename(path).partition(".")[0] in text
    assert "opens by name" in text


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (library("plain", b"another build"), "must be of one build"),
        (library("plain")[:-1] + b"x", "must be of one build"),  # of the same size
        (library("plain")[:3000], "cut short"),
        (b"", "cut short"),
    ],
)
def test_a_replaced_part_of_cudnn_fails(site, found, content, words):
    install_cudnn(site)
    (site / ENGINES).write_bytes(content)
    severity, text = found()
    assert severity == "fail"
    assert words in text
    assert "[replaced-library]" in text


def test_what_may_have_been_done_on_purpose_is_a_warning(site, found):
    install(site, "nvidia-nccl-cu12", {"nvidia/nccl/lib/libnccl.so.2": library("plain")})
    (site / "nvidia/nccl/lib/libnccl.so.2").write_bytes(library("ptx"))
    assert found()[0] == "warn"
    install(site, "nvidia-nccl-cu13", {"nvidia/nccl/lib/libnccl.so.2": library("ptx")})
    assert "nvidia-nccl-cu13 1.0 has overwritten libnccl.so.2 of nvidia-nccl-cu12 1.0" in found()[1]
    install_nvrtc(site)
    (site / "nvidia/cu13/lib/libnvrtc-builtins.alt.so.13.0").unlink()
    install_cudnn(site)
    for part in (site / CUDNN).iterdir():  # all of it swapped, or stripped
        part.write_bytes(library("ptx"))
    assert found()[0] == "warn"


def test_healthy_installations_raise_no_alarm(site, found):
    install_cudnn(site, "nvidia-cudnn-jit-cu13", ("graph", "engines_runtime_compiled"))
    # conda edits and moves libraries, and leaves the RECORD as it was.
    install(site, "torch", {"torch/a.so": library("plain"), "torch/b.so": library("plain")}, installer="conda")
    (site / "torch/a.so").write_bytes(library("ptx"))
    (site / "torch/b.so").unlink()
    built = install(site, "torchvision", {"torchvision/_C.so": library("plain")})
    (built / "direct_url.json").write_text('{"url": "file:///build", "dir_info": {}}')
    (site / "torchvision/_C.so").write_bytes(library("ptx"))
    # An upgrade left the old RECORD behind.
    install(site, "triton", {"triton/old.so": library("empty")}, "1.0")
    (site / "triton/old.so").unlink()
    install(site, "triton", {"triton/new.so": library("empty")}, "2.0")
    # No GPU wheel.
    install(site, "pillow", {"PIL/_imaging.so": library("empty")})
    (site / "PIL/_imaging.so").unlink()
    # A RECORD with no sizes, and lines that are no rows. A library that is a link.
    bare = install(site, "nvidia-cufft", {"nvidia/cufft/lib/libcufft.so.12": library("plain")}, installer="uv")
    (bare / "RECORD").write_text('nvidia/cufft/lib/libcufft.so.12,,\n\n"a.so\0,x\n../../../bin/tool.so,md5=1,²\n')
    (site / "nvidia/cufft/lib/libcufft.so.12").rename(site / "moved.so")
    (site / "nvidia/cufft/lib/libcufft.so.12").symlink_to("../../../moved.so")
    assert found() == ("ok", "")


def test_a_large_library_is_hashed_only_on_request(site, found, matrix):
    install(site, "nvidia-cublas", {"nvidia/cu13/lib/libcublas.so.13": library("plain", bytes(2 * SMALL))})
    thorough = wheel_rules(matrix), (), True
    assert InstalledPackages([str(site)], [], *thorough).damage() == []
    (site / "nvidia/cu13/lib/libcublas.so.13").write_bytes(library("plain", bytes(2 * SMALL - 1) + b"x"))
    assert found() == ("ok", "")
    assert [damage.finding.cause for damage in InstalledPackages([str(site)], [], *thorough).damage()] == [
        "replaced-library"
    ]


def test_a_wheel_that_was_emptied_in_favour_of_the_machines_cuda(site, tmp_path):
    install(site, "good", {"good/_C.so": library("plain")})
    install(site, "nvidia-cufft", {"nvidia/cufft/lib/libcufft.so.99": library("stand-in")})
    (site / "nvidia/cufft/lib/libcufft.so.99").rename(tmp_path / "libcufft.so.99")
    assert result("audit", site, "--gpu", "a100")["verdict"] == "fail"
    assert result("audit", site, "--gpu", "a100", env={"LD_LIBRARY_PATH": tmp_path})["verdict"] == "warn"


def test_a_framework_that_lost_its_gpu_library_is_not_called_a_cpu_build(site):
    install(site, "torch", {"torch/libtorch_cpu.so": library("empty"), "torch/libtorch_cuda.so": library("plain")})
    (site / "torch/libtorch_cuda.so").unlink()
    assert result("audit", site, "--gpu", "a100")["causes"] == ["missing-library"]


def test_doctor_finds_them_in_wheels_and_in_a_conda_prefix(site, tmp_path, nvidia_smi):
    venv.create(tmp_path / "env", symlinks=True)
    nvidia_smi(("NVIDIA A100-SXM4-40GB", "580.65.06", "40960"))

    def doctor():
        return result("doctor", "--python", tmp_path / "env", "--engine", "no-such-engine")

    install_cudnn(site)
    assert doctor()["exit"] == 0
    (site / ENGINES).unlink()
    (tmp_path / "env/lib/libnvrtc.so.12").write_bytes(library("stand-in", b"dlopen"))
    found = doctor()
    assert found["causes"][:2] == ["missing-library"] * 2
    assert found["exit"] == 1
    assert "nvidia-cudnn-cu13 9.19.0.56 lacks" in found["text"]
    assert "libnvrtc-builtins" in found["text"]


@pytest.mark.parametrize(("version", "said"), [("1.9.1", "ok"), ("1.9.0", "warn")])
def test_a_wheel_that_was_published_with_a_wrong_record_is_not_blamed(site, found, version, said):
    install(site, "torch", {"torch/lib/libtorch_cpu.so": library("plain", b"symbols")}, version)
    (site / "torch/lib/libtorch_cpu.so").write_bytes(library("plain"))
    assert found()[0] == said
