"""Packages that compile CUDA code against torch."""

import hashlib
import json
import re
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from uv import find_uv_bin

from envbuild.image.scripts.pick import picked
from tests.support.index import sdist, wheel
from tests.support.making import contents, make, pins
from tests.support.running import PINNED_BASE, shell

SETUP = "from torch.utils.cpp_extension import CUDAExtension\n"


def extension(name, version):
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Dist: torch\n"
    return sdist(name.replace("-", "_"), version, {"PKG-INFO": about, "setup.py": SETUP})


@pytest.fixture(autouse=True)
def compilers(small, index, matrix, monkeypatch):
    index.add("simple", wheel("ninja", "1.0"), wheel("packaging", "25.0"), wheel("psutil", "7.0"))
    debian = matrix.extensions.debian_nvcc
    index.add("simple", *(wheel(*line.split("==")) for line in (*debian.headers, *debian.libraries)))
    releases = [(name, cuda) for name in ("cuda-nvcc-impl", "cuda-version") for cuda in ("12.8", "13.2")]
    index.add_conda("conda", *releases)
    monkeypatch.setenv("ENVBUILD_CONDA_CHANNEL", f"{index.url}/conda")


def make_for(gpu, requirements, settings=""):
    Path("r.txt").write_text(requirements)
    Path("gpu-env").mkdir(exist_ok=True)
    usual = f'gpu = "{gpu}"\ndriver = "580"\npypi_only = true\nrequirements = "../r.txt"\nbase_image = "{PINNED_BASE}"'
    Path("gpu-env/envbuild.toml").write_text(f"{usual}\n{settings}")
    return make()


def text(name):
    return Path("gpu-env", name).read_text()


def stage(name):
    return re.search(rf"^FROM \S+ AS {name}\n(.*?)\n\n", text("Dockerfile"), re.M | re.S)[1]


def test_torch_is_held_for_an_old_extension_unless_the_project_or_the_gpu_forbids(index):
    index.add("simple", extension("mmcv", "2.0.1"))
    made = make_for("a100", "mmcv\n")
    assert (made["verdict"], made["plan"]["version"]) == ("ok", "2.0.1")
    assert "for mmcv 2.0.1" in text("envbuild.lock")
    assert "setuptools==69.0" in text("locks/build.lock")
    assert "nvidia-cusparse-cu11==" in text("locks/nvcc.lock")
    assert "g++-11" in stage("compiler")
    first = contents()
    assert make()["moved"] == []
    assert contents() == first
    for gpu, more in (("a100", "torch==2.10.0"), ("b200", "")):
        made = make_for(gpu, f"mmcv\n{more}")
        assert (made["exit"], made["causes"]) == (0, ["build-toolchain"])
        assert "made for torch<2.1" in made["text"]


def test_nvcc_stays_for_a_wheel_that_compiles_at_run_time_and_follows_the_key(index):
    def final():
        return text("Dockerfile").rpartition("\nFROM ")[2]

    index.add("simple", wheel("gsplat", "1.4.0", ["torch"]))
    assert make_for("rtx4090", "torch\ngsplat\n")["verdict"] == "ok"
    assert {"ninja", "setuptools"} <= set(pins())
    assert "COPY --from=nvcc /opt/nvcc" in final()
    assert 'TORCH_CUDA_ARCH_LIST="8.9"' in final()
    assert make_for("rtx4090", "torch\ngsplat\n", 'nvcc = "drop"')["causes"] == ["build-toolchain"]
    assert "nvcc" not in final()
    assert make_for("rtx4090", "torch\n", 'nvcc = "keep"')["verdict"] == "ok"
    assert "/opt/nvcc" in final()
    assert make_for("rtx4090", "torch\n", 'nvcc = "yes"')["exit"] == 2


def test_a_project_that_compiles_its_own_kernels_keeps_nvcc():
    Path("requirements.txt").write_text("torch\n")
    Path("train.py").write_text("from torch.utils.cpp_extension import load\nload('op', ['op.cu'])\n")
    Path("op.cu").touch()
    made = make("--gpu", "a100", "--driver", "580", "--base-image", PINNED_BASE)
    assert made["exit"] == 0
    assert 'nvcc = "keep"' in text("envbuild.lock")
    assert "ninja" in pins()


def test_on_cuda_10_a_projects_base_is_asked_for_nvcc_only_if_it_is_said_to_have_it():
    Path("requirements.txt").write_text("torch==1.12.1\n")
    Path("train.py").write_text("from torch.utils.cpp_extension import load\nload('op', ['op.cu'])\n")
    Path("op.cu").touch()
    made = make("--gpu", "v100", "--pypi-only", "--base-image", PINNED_BASE)
    assert made["causes"] == ["build-toolchain"]
    assert "nvcc" not in text("Dockerfile")
    Path("gpu-env/envbuild.toml").write_text('nvcc = "base"\n' + text("envbuild.toml"))
    assert make()["verdict"] == "ok"
    assert "needs nvcc 10.2" in text("Dockerfile")


def test_other_packages_change_nothing_that_an_extension_is_compiled_from(index):
    def compiled_from():
        tools = re.search(r"/flash-attn/tools.lock (.*)", text("Dockerfile"))[1].split()
        locks = picked(text("locks/build.lock"), tools), picked(text("locks/compiled.lock"), ["flash-attn"])
        assert "ninja==1.0 \\\n    --hash=" in locks[0]
        assert "flash-attn==2.8.3" in locks[1]
        return locks, text("locks/beneath.lock"), stage("compiler"), stage("compiled-flash-attn")

    index.add("simple", extension("flash-attn", "2.8.3"), extension("causal-conv1d", "1.5"), wheel("filelock", "2.0"))
    index.add("simple", wheel("capping", "1", ["filelock<3", "flash-attn"]))
    make_for("a100", "flash-attn\n")
    before = compiled_from()
    assert make_for("a100", "flash-attn\ncausal-conv1d\ncapping\n")["exit"] == 0
    assert pins()["filelock"] == "2.0"
    assert compiled_from() == before
    assert "jobs.py 8" in before[-1]


def publish(index, *wheels):
    """As Astral's index is laid out: JSON pages in a folder for each CUDA, and files under their hashes."""
    files = []
    for filename, data in wheels:
        digest = hashlib.sha256(data).hexdigest()
        index.files[f"/artifacts/{digest}/{filename}"] = data
        url = f"{index.url}/artifacts/{digest}/{quote(filename)}"
        files.append({"filename": filename, "url": url, "hashes": {"sha256": digest}, "size": len(data)})
    page = {"meta": {"api-version": "1.4"}, "name": "flash-attn", "files": files}
    index.json_pages["/astral/cu128/flash-attn/"] = json.dumps(page).encode()


def built(version, python="312", cpu="x86_64", glibc="2_24", requires=("torch==2.10.*",)):
    return wheel("flash-attn", version, requires, tag=f"cp{python}-cp{python}-manylinux_{glibc}_{cpu}")


def make_prebuilt(index, requirement="flash-attn"):
    index.add("simple", extension("flash-attn", "2.8.3"), extension("flash-attn", "2.8.4"))
    settings = f'python = "3.12"\nprebuilt = true\nprebuilt_index = "{index.url}/astral"'
    made = make_for("a100", f"torch==2.10.0\n{requirement}\n", settings)
    assert made["verdict"] == "ok", made["text"]
    return "\n".join(made["plan"]["notes"])


def test_the_published_wheel_that_suits_the_stack_is_locked_by_hash_and_stays(index, tmp_path):
    right, newest = built("2.8.3+cu.12.8.torch.2.10"), "2.8.4+cu.12.8.torch.2.10"
    others = [built("2.8.4+cu.12.8.torch.2.1"), built("2.8.4+cu12.8torch2.10.0cxx11abiFALSE")]
    others += [built(newest, python="311"), built(newest, cpu="aarch64"), built(newest, glibc="2_39")]
    publish(index, right, *others)
    assert "flash-attn 2.8.3+cu.12.8.torch.2.10 is a published wheel" in make_prebuilt(index)
    assert f"--hash=sha256:{hashlib.sha256(right[1]).hexdigest()}" in text("requirements.lock")
    assert "nvcc" not in text("Dockerfile")
    assert not Path("gpu-env/locks/compiled.lock").exists()
    command = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", tmp_path / "site", "--no-deps"]
    command += ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_36", "--only-binary", ":all:"]
    shell(*command, "--require-hashes", "--requirements", "gpu-env/requirements.lock")
    assert "2.8.3+cu.12.8.torch.2.10" in (tmp_path / "site/flash_attn/__init__.py").read_text()

    first = contents()
    publish(index, right, built(newest))
    assert make()["moved"] == []
    assert contents() == first
    assert [move["name"] for move in make("--upgrade", "flash-attn")["moved"]] == ["flash-attn"]


@pytest.mark.parametrize(
    ("published", "why"),
    [
        (built("2.8.4+cu.12.8.torch.2.9"), "for torch 2.10 on Python 3.12, only for torch 2.9"),
        (built("2.8.3+cu.12.8.torch.2.10"), "are of 2.8.3, which is not allowed"),
        (built("2.8.4+cu.12.8.torch.2.10", requires=["torch==2.10.1"]), "requires torch==2.10.1"),
        (None, "HTTP 401"),
    ],
    ids=["torch", "release", "requirement", "refused"],
)
def test_with_no_wheel_that_suits_the_source_is_compiled_and_a_note_says_why(index, published, why):
    if published:
        publish(index, published)
    else:
        index.fault = lambda path: 401 if path.startswith("/astral") else None
    assert re.search(f"flash-attn is compiled from source: .*{why}", make_prebuilt(index, "flash-attn==2.8.4"))
    assert "flash-attn==2.8.4" in text("locks/compiled.lock")


def test_an_extension_gets_the_headers_that_its_row_names_also_in_a_folder_that_has_nvcc(index):
    index.add("simple", extension("plain-op", "1.0"), extension("transformer-engine-torch", "2.0"))
    index.add_conda("conda", *((name, "13.2") for name in ("cuda-nvcc-impl", "cuda-version", "cuda-nvtx-dev")))
    assert make_for("a100", "plain-op\n")["exit"] == 0
    assert "nvtx" not in text("locks/nvcc.conda.lock")
    assert make_for("a100", "transformer-engine-torch\n")["exit"] == 0
    assert "cuda-nvtx-dev-13.2" in text("locks/nvcc.conda.lock")
