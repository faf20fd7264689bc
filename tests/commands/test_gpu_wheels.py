"""GPU packages in a lock. The index has small wheels under real version numbers, which the shipped rows judge."""

from pathlib import Path

import pytest

from tests.support.index import torch_wheel, wheel
from tests.support.making import contents, make, pins
from tests.support.running import PINNED_BASE, result
from tests.support.wheels import library

TAG = "py3-none-manylinux_2_17_x86_64"


def make_for(requirements, *options, gpu="a100"):
    Path("r.txt").write_text(requirements.replace(" ", "\n"))
    target = ("--gpu", gpu, "--platform", "linux/amd64", "--pypi-only", "--base-image", PINNED_BASE)
    return make("-r", "r.txt", *target, *options)


def held(made):
    return {limit["requirement"]: limit["reason"] for limit in made["plan"]["limits"]}


@pytest.fixture
def onnxruntime(small, index):
    index.add("simple", *(wheel("onnxruntime-gpu", number) for number in ("1.18.0", "1.26.0", "1.32.0")))


def test_an_unpinned_package_is_held_and_a_second_run_changes_nothing(onnxruntime):
    made = make_for("torch==2.10.0 onnxruntime-gpu", "--driver", "535")
    assert (made["verdict"], pins()["onnxruntime-gpu"]) == ("ok", "1.26.0")
    assert "CUDA 13" in held(made)["onnxruntime-gpu<=1.26.0"]
    before = contents()
    assert make()["verdict"] == "ok"
    assert contents() == before


def test_a_pin_stays_and_is_named_with_the_nearest_that_fits(onnxruntime):
    made = make_for("torch==2.10.0 onnxruntime-gpu==1.32.0", "--driver", "535")
    assert (made["verdict"], made["causes"], pins()["onnxruntime-gpu"]) == ("warn", ["driver-too-old"], "1.32.0")
    assert "onnxruntime-gpu==1.26.0" in made["text"]


def test_a_projects_own_lock_is_a_pin_too(onnxruntime):
    Path("pyproject.toml").write_text(
        '[project]\nname = "p"\nversion = "1"\ndependencies = ["torch", "onnxruntime-gpu"]\n'
    )
    locked = {"torch": "2.10.0", "onnxruntime-gpu": "1.32.0"}
    Path("poetry.lock").write_text("".join(f'[[package]]\nname = "{n}"\nversion = "{v}"\n' for n, v in locked.items()))
    made = make("--gpu", "a100", "--driver", "535", "--as-of", "today", "--base-image", PINNED_BASE)
    assert (made["exit"], made["causes"]) == (0, ["driver-too-old"])
    assert locked.items() <= pins().items()


def test_a_package_is_not_held_at_the_cost_of_the_one_that_it_serves(onnxruntime, index):
    index.add("simple", wheel("faces", "1", ["onnxruntime-gpu"]), wheel("faces", "2", ["onnxruntime-gpu>=1.30"]))
    made = make_for("torch==2.10.0 faces", "--driver", "535")
    assert (made["verdict"], pins()["faces"]) == ("warn", "2")
    assert "locked for faces" in made["text"]


def test_an_empty_wheel_is_avoided_and_the_stack_follows_the_release_that_is_left(small, index):
    index.add("simple", wheel("xformers", "0.0.35", ["torch>=2.10"]), wheel("xformers", "0.0.36", ["torch", "mslk"]))
    index.add("simple", wheel("mslk", "0.0.0"))
    made = make_for("torch xformers", "--driver", "580")
    assert (made["verdict"], made["plan"]["cuda"], pins()["xformers"]) == ("ok", "12.8", "0.0.35")
    assert "mslk" not in pins()
    assert "empty wheel" in held(made)["xformers<=0.0.35"]


def test_a_dated_project_keeps_its_framework_and_is_warned(small, index):
    index.add("simple", torch_wheel("2.10.0", "12.8", "sm_80"), torch_wheel("2.14.1", "13.0", "sm_80"), on="2026-01-01")
    index.add("simple", wheel("numpy", "2.3.0"), wheel("pip", "25.0"), wheel("setuptools", "69.0"), on="2026-01-01")
    index.add("simple", wheel("cupy-cuda12x", "14.0.0"), on="2026-01-01")
    made = make_for("torch cupy-cuda12x", "--driver", "580", "--as-of", "2026-02-01")
    assert (made["exit"], made["causes"], made["plan"]["version"]) == (0, ["cuda-mismatch"], "2.14.1")
    assert "--cuda 12" in made["text"]


def test_with_no_driver_given_the_plans_own_least_driver_still_serves(small, index):
    index.add("simple", wheel("warp-lang", "1.17.0"), wheel("warp-lang", "1.20.1"))
    assert make_for("torch==2.10.0 warp-lang")["verdict"] == "ok"
    assert pins()["warp-lang"] == "1.17.0"
    assert make("--driver", "580", "--upgrade")["verdict"] == "ok"
    assert pins()["warp-lang"] == "1.20.1"


def test_two_wheels_that_write_one_library_are_caught(small, index):
    for name, fixture in (("kit", "empty"), ("kit-gpu", "plain"), ("set", "plain"), ("set-cu12", "plain")):
        index.add("simple", wheel(name, "1.0", files={f"{name[:3]}/libkit.so": library(fixture)}))
    made = make_for("torch kit kit-gpu set set-cu12", "--driver", "580")
    assert made["causes"] == ["file-clash"]
    assert "kit/libkit.so" in made["text"]


def test_a_wheel_with_no_row_is_unjudged_until_it_is_measured_and_is_then_known_by_its_hash(small, index):
    index.add("simple", wheel("fast", "1.0", ["torch"], {"fast/_C.so": library("plain")}, TAG))
    made = make_for("fast", "--driver", "580", gpu="h100")
    assert made["verdict"] == "ok"
    assert "fast 1.0" in next(note for note in made["plan"]["notes"] if "Unjudged" in note)
    made = make("--measure")
    assert made["causes"] == ["arch-too-new"]
    assert "Unjudged" not in str(made["plan"]["notes"])
    assert make()["causes"] == ["arch-too-new"]
    index.add("other", wheel("fast", "1.0", ["torch"], {"fast/_C.so": library("specialised")}, TAG))
    made = make_for(f"fast@{index.url}/other/fast-1.0-{TAG}.whl", "--driver", "580", gpu="h100")
    assert made["findings"] == []
    assert "Unjudged" in str(made["plan"]["notes"])


def test_refresh_measures_a_package_once_and_check_then_judges_it(small, index):
    files = {"fast/_C.so": library("needs-13"), "fast/libnvshmem_x.so": library("f")}
    index.add(
        "simple", wheel("fast", "1.0", files=files, tag=TAG), wheel("fast", "1.0", tag="py3-none-manylinux1_x86_64")
    )
    check = ("check", "--gpu", "a100", "--package", "fast", "--framework")
    assert result(*check, "torch")["causes"] == ["unknown-release"]
    assert result("matrix", "refresh", "--package", "fast")["measured"] == ["fast 1.0 for x86_64"]
    assert result("matrix", "refresh", "--package", "fast")["measured"] == []
    assert (result(*check, "torch")["verdict"], result(*check, "torch==2.5.1")["causes"]) == ("ok", ["cuda-mismatch"])
    assert result("matrix", "refresh", "--package", "absent")["causes"] == ["not-measured"]
