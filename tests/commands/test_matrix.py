import pytest

from tests.support.index import torch_wheel, wheel
from tests.support.running import FIXTURES, result, run

TAG = "cp312-cp312-manylinux_2_28_x86_64"
LIBRARY = (FIXTURES / "libraries/plain.so").read_bytes()


@pytest.fixture
def refresh(index, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
    index.add("simple", torch_wheel("9.0.0", "13.2", "sm_80 sm_90a", ["nvidia-cudnn-cu13==9.28.1.4"], TAG))
    return lambda *options: result("matrix", "refresh", "--framework-index", f"{index.url}/whl", *options)


def plan(framework, *options):
    return result("check", "--gpu", "a100", "--framework", framework, *options)["plan"]


def test_refresh_measures_both_indexes_into_the_users_folder(refresh, index):
    index.add("whl/cu126", torch_wheel("2.14.1+cu126", "12.6", "sm_50 sm_80", tag=TAG))
    assert plan("torch==2.14.1+cu126")["evidence"] == "documented"
    assert len(refresh("--framework", "torch")["measured"]) == 2
    assert [plan("torch")[key] for key in ("version", "archs", "cudnn")] == ["9.0.0", "80 90a", "9.28.1.4"]
    assert [plan("torch==2.14.1+cu126")[key] for key in ("evidence", "archs")] == ["measured", "50 80"]


def test_a_failed_read_loses_nothing_and_an_unchanged_index_changes_nothing(refresh, index, tmp_path):
    options, file = ("--framework", "torch", "--into", tmp_path / "m"), tmp_path / "m/measured/torch.toml"
    index.add("simple", torch_wheel("9.1.0", "13.2", "sm_80", tag=TAG))
    index.fault = lambda path: 404 if "9.0.0" in path else None
    assert refresh(*options)["causes"] == ["not-measured"]
    assert "9.1.0" in file.read_text()
    index.fault = lambda path: None
    assert refresh(*options)["measured"] == ["torch 9.0.0 for linux-x86_64"]
    before, index.requests[:] = file.read_bytes(), []
    assert refresh(*options)["measured"] == []
    assert file.read_bytes() == before
    assert not [path for path in index.requests if path.endswith(".whl")]


def test_binaries_are_read_where_a_wheel_declares_nothing(refresh, index):
    files = {
        "tensorflow/python/platform/build_info.py": "build_info = {'is_cuda_build': True}",
        "tensorflow/include/cuda_config.h": '#define TF_CUDA_VERSION "12.5.1"',
        "tensorflow/libtensorflow_cc.so.2": LIBRARY,
    }
    index.add("simple", wheel("tensorflow", "9.0.0", files=files, tag=TAG))
    needs = ["nvidia-cuda-runtime-cu12>=12.4.1", "nvidia-cudnn-cu12>=9.8,<10"]
    index.add(
        "simple",
        wheel(
            "jax-cuda12-plugin", "9.0.0", [f"{n}; extra == 'with-cuda'" for n in needs], {"p/_prng.so": LIBRARY}, TAG
        ),
    )
    index.add(
        "simple",
        wheel("jax", "9.0.0", ["jax-cuda12-plugin[with-cuda]==9.0.0; extra == 'cuda12'\nProvides-Extra: cuda12"]),
    )
    index.add(
        "simple",
        wheel(
            "nvidia-cudnn-cu12",
            "9.99.0",
            files={"nvidia/cudnn/lib/libcudnn_ops.so.9": LIBRARY},
            tag="py3-none-manylinux_2_28_x86_64",
        ),
    )
    assert refresh()["verdict"] == "ok"
    assert (plan("tf")["archs"], plan("jax")["archs"], plan("jax")["cudnn"]) == ("80 86", "80 86", "9.99.0")


def test_the_grid_and_its_page(tmp_path):
    cells = result("matrix", "--framework", "torch", "--gpu", "v100", "--gpu", "a100", "--driver", "535")["cells"]
    labels = {(cell["version"], cell["gpu"]): cell["label"] for cell in cells}
    assert (labels["2.16.0", "A100"], labels["2.14.1", "V100"], labels["2.10.0", "V100"]) == ("-", "cu126", "12.8")
    run("matrix", "--html", tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text()
    assert "envbuild make --gpu v100 --framework torch==2.10.0" in page
    assert "http" not in page
