import re
import sys
from pathlib import Path

import pytest

from tests.support.index import Index, sdist, wheel
from tests.support.running import PINNED_BASE, needs_git, result, shell

SETUP = (
    "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
    "setup(name={name!r}, install_requires=['filelock'])\n"
)


def make(requirements, *options, name="r.txt", **more):
    Path(name).write_text(requirements)
    return result("make", "-r", name, "--base-image", PINNED_BASE, *options, **more)


def lock(name="requirements.lock"):
    return Path("gpu-env", name).read_text()


@pytest.fixture
def capped(small, index):
    """As with huggingsound: the newest release caps torch, and an old one does not."""
    index.add(
        "simple",
        wheel("speech", "0.1", ["torch<2"]),
        wheel("speech", "0.2", ["helper"]),
        wheel("helper", "1.0", ["torch<1.13"]),
    )


def test_an_indirect_cap_chooses_the_release_and_the_gpu_chooses_its_variant(capped, index):
    plan = make("speech\n", "--gpu", "a100", "--framework-index", f"{index.url}/whl")["plan"]
    assert (plan["requirement"], plan["python"]) == ("torch==1.12.1+cu116", "3.10")
    assert "speech==0.2" in lock()
    assert "numpy==1.26.4" in lock()


def test_a_refusal_names_the_chain_and_the_least_change(capped):
    made = make("speech\n", "--gpu", "a100", "--pypi-only")
    assert made["causes"] == ["arch-too-new"]
    for part in ("speech", "helper", "torch<1.13", "allow torch 1.13.1", "-r r.txt"):
        assert part in made["text"]


def test_a_direct_pin_that_cannot_run_is_named(small):
    assert "r.txt:2 holds it" in make("numpy\ntorch==1.12.1\n", "--gpu", "a100", "--pypi-only")["text"]


def test_the_family_follows_torch_down_without_trying_every_release(small, index):
    index.add(
        "simple", wheel("torchvision", "0.25.0", ["torch==2.10.0"]), wheel("torchvision", "0.29.2", ["torch>=2.14"])
    )
    assert make("torchvision\n", "--gpu", "v100", "--pypi-only")["plan"]["version"] == "2.10.0"
    assert "torchvision==0.25.0" in lock()
    assert index.requests.count("/simple/torch/") <= 6


def test_the_family_comes_from_torchs_index_or_not_at_all(small, index):
    index.add("simple", wheel("torchvision", "0.29.1", ["torch>=2.14"]))
    options = ("--gpu", "gtx1080", "--framework-index", f"{index.url}/whl")
    assert make("torchvision\n", *options)["exit"] == 3
    index.add("whl/cu126", wheel("torchvision", "0.29.1+cu126", ["torch>=2.14"]))
    assert make("torchvision\n", *options)["exit"] == 0
    assert "torchvision==0.29.1+cu126" in lock()


def test_a_freeze_is_mended_in_the_open_and_system_libraries_are_added(small, index):
    index.add("simple", wheel("opencv-python", "4.10"))
    freeze = "torch==2.0.1+cpu\nnvidia-cudnn-cu12==9.1.0.70\npywin32==306\nopencv-python @ file:///croot/opencv_1\n"
    plan = make(freeze, "--gpu", "t4")["plan"]
    assert plan["version"] == "2.0.1"
    assert "libgl1" in lock("Dockerfile")
    assert all(
        any(word in note for note in plan["notes"])
        for word in ("+cpu", "nvidia-cudnn-cu12", "pywin32", "opencv-python")
    )


def test_a_conda_file_lists_what_is_not_carried_over(small):
    text = (
        "dependencies:\n- python=3.10\n- pytorch::pytorch=2.0.1\n- cudatoolkit=11.7\n- onlyonconda\n- ffmpeg\n"
        "- pip:\n  - filelock\n"
    )
    plan = make(text, "--gpu", "t4", name="environment.yml")["plan"]
    assert (plan["version"], plan["python"]) == ("2.0.1", "3.10")
    assert all(any(word in note for note in plan["notes"]) for word in ("cudatoolkit", "onlyonconda", "ffmpeg"))


def test_no_framework_and_a_conflict(small):
    assert make("filelock\n", "--gpu", "t4")["exit"] == 2
    made = make("torch==2.0.1\nnumpy>=2\n", "--gpu", "t4")
    assert made["exit"] == 1
    assert "built for NumPy 1" in made["text"]


def test_a_private_index_is_named_and_its_password_is_not(small):
    private = Index(login="me:hunter2")
    private.add("simple", wheel("secretlib", "1.0"))
    made = make(
        f"--extra-index-url {private.url.replace('//', '//me:${PASSWORD}@')}/simple\nsecretlib\ntorch\n",
        "--gpu",
        "t4",
        env={"PASSWORD": "hunter2"},
    )
    private.close()
    assert made["exit"] == 0
    assert f"--extra-index-url {private.url}/simple" in lock()
    assert "hunter2" not in str(made) + "".join(
        path.read_text() for path in Path("gpu-env").rglob("*") if path.is_file()
    )


def test_pips_own_configuration_is_used(small, index, monkeypatch, tmp_path):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index.url}/simple\n")
    assert make("torch\n", "--gpu", "t4", env={"PIP_CONFIG_FILE": tmp_path / "pip.conf"})["exit"] == 0
    assert "filelock==3.0" in lock()


@needs_git
def test_a_git_branch_is_pinned_to_its_commit_until_upgraded(small, tmp_path):
    repository = tmp_path / "tool"
    repository.mkdir()
    (repository / "pyproject.toml").write_text(
        '[project]\nname = "tool"\nversion = "1"\n[build-system]\nrequires = ["wheel"]\nbuild-backend = "x"\n'
    )
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]

    def commit():
        shell(*git, "commit", "--allow-empty", "-qm", "change")
        return shell(*git, "rev-parse", "HEAD").strip()

    shell(*git, "init", "-qb", "main")
    shell(*git, "add", ".")
    first = commit()
    line = f"torch\ngit+file://{repository}@main#egg=tool\n"
    assert make(line, "--gpu", "t4")["exit"] == 0
    assert first in lock("locks/git.lock")
    assert "tool" not in lock()
    assert "wheel==0.45" in lock("locks/build.lock")
    second = commit()
    make(line, "--gpu", "t4")
    assert first in lock("locks/git.lock")
    make(line, "--gpu", "t4", "--upgrade", "tool")
    assert second in lock("locks/git.lock")


def test_an_editable_project_is_on_the_path_and_its_dependencies_are_locked(small):
    Path("src").mkdir()
    Path("pyproject.toml").write_text('[project]\nname = "mine"\nrequires-python = "<3.12"\ndependencies = ["torch"]\n')
    assert make("-e .\n", "--gpu", "t4")["plan"]["python"] == "3.11"
    assert 'PYTHONPATH="/workspace/src"' in lock("Dockerfile")


@pytest.fixture
def flash(small, index):
    index.add(
        "simple", wheel("ninja", "1.0"), wheel("packaging", "25.0"), wheel("psutil", "7.0"), wheel("einops", "0.8")
    )
    info = "Metadata-Version: 2.1\nName: flash_attn\nVersion: 2.8.3\nRequires-Dist: torch\nRequires-Dist: einops\n"
    index.add("simple", sdist("flash_attn", "2.8.3", {"PKG-INFO": info, "setup.py": SETUP.format(name="flash_attn")}))


@pytest.mark.index
def test_a_package_with_cuda_code_gets_a_builder_for_the_target_alone(flash):
    assert make("flash-attn\n", "--gpu", "rtx3090")["exit"] == 0
    assert "flash-attn==2.8.3" in lock("locks/compiled.lock")
    assert "einops==0.8" in lock()
    assert "ninja==" in lock("locks/build.lock")
    builder, _, final = lock("Dockerfile").rpartition("\nFROM ")
    assert all(
        part in builder for part in ('ARCH_LIST="8.6"', 'FLASH_ATTN_CUDA_ARCHS="80"', 'FORCE_BUILD="TRUE"', "jobs.py 8")
    )
    assert "nvcc" not in final
    assert re.search(r"cuda-nvcc-tools-13\.2\.\S+#[0-9a-f]{64}", lock("locks/nvcc.conda.lock"))


def test_a_gpu_or_a_cuda_that_it_cannot_be_built_for_is_refused(flash, index):
    assert make("flash-attn\n", "--gpu", "t4")["causes"] == ["arch-too-old"]
    index.add("simple", sdist("torch_scatter", "2.1.2", {"setup.py": SETUP.format(name="torch_scatter")}))
    Path("r.txt").write_text("torch-scatter\ntorch==1.12.1\n")
    assert "--base-image" in result("make", "-r", "r.txt", "--gpu", "v100", "--pypi-only")["text"]
    assert make("torch-scatter\ntorch==1.12.1\n", "--gpu", "v100", "--pypi-only")["exit"] == 0
    assert "RUN nvcc --version" in lock("Dockerfile")


def test_a_source_package_that_only_the_images_older_python_can_build_is_read_instead(small, index):
    listed = 'filelock\n\n[:python_version < "3.10"]\nbackport\n\n[:os_name == "nt"]\nabsent\n\n[docs]\nabsent\n'
    index.add("simple", sdist("old", "1.0", {"setup.py": "import imp", "old.egg-info/requires.txt": listed}))
    index.add("simple", wheel("backport", "1.0"))
    options = ("--gpu", "v100", "--framework", "torch==1.13.1", "--python")
    assert make("old\n", *options, "{}.{}".format(*sys.version_info))["exit"] == 1
    assert make("old\n", *options, "3.9")["exit"] == 0
    assert all(f"\n{name}==" in lock() for name in ("old", "filelock", "backport"))


@pytest.mark.index
@pytest.mark.slow
class TestOnTheRealIndex:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    def test_huggingsound(self):
        refused = make("huggingsound\n", "--gpu", "a100", "--pypi-only")
        assert refused["exit"] == 1
        assert "huggingsound" in refused["text"]
        plan = make("huggingsound\n", "--gpu", "v100", "--as-of", "2022-12-31")["plan"]
        assert plan["version"] == "1.12.1"
        assert "transformers==4.25.1" in lock()
        assert "libsndfile1" in lock("Dockerfile")

    def test_a_part_of_the_toolkit_that_torch_leaves_out_is_added_for_a_package_that_loads_it(self):
        made = make("torch<2.17\nonnxruntime-gpu\n", "--gpu", "a100", "--driver", "580")
        assert made["plan"]["version"].startswith("2.16.")
        assert "nvidia-curand==" in lock()
        assert result("make")["moved"] == []

    def test_two_frameworks_share_one_cuda(self):
        assert make("torch==2.10.0\njax\n", "--gpu", "v100")["exit"] == 0
        assert "jax-cuda12-plugin==" in lock()
        assert "nvidia-cudnn-cu12==9.10.2.21" in lock()
        assert "cu13" not in lock()

    def test_old_tensorflow_gets_its_libraries_and_limits(self):
        assert make("tensorflow-gpu==2.4.*\n", "--gpu", "rtx3090")["exit"] == 0
        assert "protobuf==3.20" in lock()
        assert "termcolor==1.1.0" in lock().partition("# layer: source")[2]
        assert "cudatoolkit-11.0" in lock("locks/cuda.conda.lock")
