"""Packages that depend on the framework or on its CUDA."""

from pathlib import Path

import pytest

from tests.support.index import wheel
from tests.support.making import make, pins
from tests.support.running import PINNED_BASE


def make_for(gpu, requirements, *options):
    Path("r.txt").write_text(requirements)
    return make("--gpu", gpu, "-r", "r.txt", "--driver", "580", "--pypi-only", "--base-image", PINNED_BASE, *options)


@pytest.mark.parametrize(
    ("gpu", "package", "version", "causes"),
    [
        ("v100", "cupy-cuda13x", "14.0", ["arch-too-old"]),
        ("v100", "cupy-cuda12x", "14.0", []),
        ("h100", "bitsandbytes", "0.43.1", ["cuda-mismatch"]),
        ("v100", "bitsandbytes", "0.47.0", []),
        ("h100", "torchtext", "0.18.0", ["abi-mismatch"]),
    ],
)
def test_a_wheel_that_resolves_and_would_not_load_is_a_warning(small, index, gpu, package, version, causes):
    index.add("simple", wheel(package, version))
    made = make_for(gpu, f"torch\n{package}\n")
    assert (made["exit"], made["causes"]) == (0, causes)
    assert not causes or package in made["text"]


def test_torchcodec_is_matched_to_its_torch(small, index):
    index.add("simple", wheel("torchcodec", "0.10.0"), wheel("torchcodec", "1.0.0"))
    assert make_for("v100", "torch\ntorchcodec\n")["causes"] == []
    assert pins()["torchcodec"] == "0.10.0"


def test_the_old_stacks_pins_do_not_hold_back_the_new_one_and_stay_where_they_fit(small, index):
    index.add("simple", wheel("exact", "1", ["torch==2.10.0"]), wheel("exact", "2", ["torch==2.16.0"]))
    index.add("simple", wheel("loose", "1", ["torch", "under"]), wheel("under", "1"))
    assert make_for("v100", "exact\nloose\n")["plan"]["version"] == "2.10.0"
    index.add("simple", wheel("loose", "2", ["torch", "under>1"]), wheel("under", "2"))
    assert make("--gpu", "h100")["plan"]["version"] == "2.16.0"
    assert [pins()[name] for name in ("exact", "loose", "under")] == ["2", "1", "1"]


@pytest.mark.index
def test_a_limit_for_the_gpu_does_not_send_the_choice_to_an_old_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = make_for("v100", "torch\nxformers\n")["plan"]
    assert (plan["version"], plan["python"]) == ("2.7.0", "3.12")


@pytest.mark.index
def test_a_date_that_holds_the_framework_back_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = make_for("h100", "torch\n", "--as-of", "2022-12-31")
    assert made["exit"] == 1
    assert "newest on 2022-12-31" in made["text"]
    assert "change to --as-of" in made["text"]
