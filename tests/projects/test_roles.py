"""Which framework gets the GPU."""

from pathlib import Path

import pytest

from envbuild.folder.pins import Pin
from envbuild.resolve.cuda_ranges import compiler_findings
from tests.support.index import wheel
from tests.support.making import pins
from tests.support.projects import commit, make, said, settled, write
from tests.support.running import PINNED_BASE, needs_git, result


@pytest.fixture(autouse=True)
def frameworks(dated, index, matrix):
    toolkit = next(row for row in matrix.toolkit_releases if row.version.startswith("12.8"))
    libraries = [pin.split("==") for pin in toolkit.pins] + [
        ["nvidia-cuda-nvcc-cu12", "12.1.105"],
        ["nvidia-cublas-cu12", "12.1.3.1"],
    ]
    libraries += [["nvidia-cudnn-cu12", row.version] for row in matrix.cudnn_wheels("12", "x86_64")]
    cuda = [
        f"{name}; extra == 'cuda12'" for name in ("nvidia-cuda-nvcc-cu12", "nvidia-cudnn-cu12", "nvidia-cublas-cu12")
    ]
    jax = wheel("jax", "0.4.33", ["jaxlib", *cuda], extras=["cuda12"])
    others = [wheel("jaxlib", "0.4.33"), wheel("flax", "0.9", ["jax"]), wheel("tensorflow-cpu", "2.16.1")]
    index.add(
        "simple", jax, *others, wheel("tensorflow", "2.16.1"), *(wheel(*one) for one in libraries), on="2024-09-17"
    )


def plain(text, *options, **more):
    Path("r.txt").write_text(text)
    return make("-r", "r.txt", *options, **more)


@pytest.mark.parametrize(
    "text", ["flax\ntensorflow-cpu\n", "tensorflow\nflax\n", "jax==0.4.33\ntensorflow-cpu==2.16.1\n"]
)
def test_tensorflow_that_only_loads_data_leaves_the_gpu_to_jax(text):
    made = plain(text)
    assert (made["verdict"], made["plan"]["requirement"]) == ("ok", "jax[cuda12]==0.4.33")
    assert "tensorflow stays on the CPU" in said(made)
    assert "tensorflow-cpu" in pins()
    assert "tensorflow" not in pins()
    assert "nvidia-cudnn-cu12" in pins()
    assert result("make")["moved"] == []


def test_two_that_cannot_share_a_cuda_are_split_with_a_warning_until_a_key_decides():
    made = plain("torch==1.13.1\njax\n")
    assert (made["plan"]["framework"], made["causes"]) == ("torch", ["cpu-build"])
    assert "nvidia-cudnn-cu12" not in pins()
    Path("gpu-env/envbuild.toml").write_text('cpu = ["torch"]\n' + Path("gpu-env/envbuild.toml").read_text())
    made = result("make")
    assert (made["plan"]["framework"], made["verdict"], pins()["torch"]) == ("jax", "ok", "1.13.1")


def test_an_assisting_torch_is_the_cpu_build_where_its_index_can_be_reached(index):
    index.add("whl/cpu", wheel("torch", "1.13.1+cpu"))
    settings = f'cpu = ["torch"]\nframework_index = "{index.url}/whl"\npackages = ["torch<2", "jax"]\n'
    write({"gpu-env/envbuild.toml": f'{settings}gpu = "a100"\nbase_image = "{PINNED_BASE}"\n'})
    made = result("make")
    assert made["exit"] == 0, made["text"]
    assert (made["plan"]["framework"], pins()["torch"]) == ("jax", "1.13.1+cpu")


@needs_git
def test_the_code_says_which_trains():
    code = "import jax\nfrom torch.utils.data import DataLoader\nif __name__ == '__main__':\n    jax.grad(print)\n"
    commit("2024-10-01", {"train.py": code, "requirements.txt": "torch\njax\n"})
    made = make()
    assert (made["verdict"], made["plan"]["framework"], settled()["cpu"]) == ("ok", "jax", ["torch"])


def test_a_project_may_hold_back_ptxas_but_not_a_library():
    made = plain("jax[cuda12]==0.4.33\nnvidia-cuda-nvcc-cu12<=12.2\nnvidia-cublas-cu12<12.2\n")
    assert made["verdict"] == "ok", made["text"]
    assert pins()["nvidia-cuda-nvcc-cu12"] == "12.1.105"
    assert "nvidia-cublas-cu12<12.2 is set aside" in said(made)


@pytest.mark.parametrize(("asked", "nearest"), [("tensorflow==1.5", "1.15.5"), ("tensorflow==2.1.0rc1", "2.1.0")])
def test_a_release_that_the_matrix_will_never_have_is_answered_with_the_nearest(asked, nearest, index):
    made = plain(asked, gpu="t4")
    assert made["causes"] == ["unknown-release"]
    assert f"tensorflow=={nearest}" in made["text"]
    assert "refresh" not in made["text"]


def test_a_ptxas_that_is_older_than_the_gpu_fails(matrix):
    old = {"nvidia-cuda-nvcc-cu12": Pin("nvidia-cuda-nvcc-cu12", "12.1.105")}
    causes = [[f.cause for f in compiler_findings(old, (matrix.gpus.find(gpu),), matrix)] for gpu in ("h100", "b200")]
    assert causes == [[], ["arch-too-new"]]
