"""The rules, the GPU and the date, on a project's first `make`."""

import os
import shutil
from pathlib import Path

import pytest

from envbuild.core.versions import within
from envbuild.matrix.locate import load_matrix
from tests.support.index import sdist, torch_wheel, wheel
from tests.support.making import make_here, pins
from tests.support.projects import TRAINS, commit, config, light_torch, said, write
from tests.support.running import PINNED_BASE, needs_git, shell
from tests.support.settling import OPTIONS, add_setting, assert_settled, start

pytestmark = [needs_git, pytest.mark.usefixtures("project")]
NEW_TORCH = ("--project", ".", "--framework", "torch==2.10.0")
PLAIN = ("-r", "requirements.txt", "--as-of", "today", "--framework", "torch==2.10.0")


def test_a_rule_holds_a_package_for_plain_files_too():
    made = start("pandas==2.0.3\n", *PLAIN)
    assert (made["verdict"], pins()["numpy"]) == ("ok", "1.26.2")
    assert {"requirement": "numpy<2", "reason": "for pandas 2.0.3, since it is built for NumPy 1"} in made["plan"][
        "limits"
    ]
    assert "constraints" not in config()
    assert_settled()


def test_plain_files_that_pin_a_broken_pair_keep_it_and_are_told():
    made = start("pandas==2.0.3\nnumpy==2.4.1\n", *PLAIN)
    assert (made["causes"], pins()["numpy"]) == (["abi-mismatch"], "2.4.1")
    assert_settled()


def test_a_whole_project_that_pins_a_broken_pair_is_overruled_and_told():
    made = start("pandas==2.0.3\nnumpy==2.0.0\n", *NEW_TORCH)
    assert (made["causes"], pins()["numpy"]) == (["pin-moved"], "1.26.2")
    assert_settled()


def test_the_package_that_the_project_leaves_free_is_the_one_that_moves():
    start("pandas==2.0.3\n", *NEW_TORCH)
    commit("2026-12-01", {"requirements.txt": "pandas\nnumpy==2.0.0\n"})
    made = make_here()
    assert (made["verdict"], pins()["pandas"], pins()["numpy"]) == ("ok", "2.2.2", "2.0.0")
    assert_settled()


@pytest.mark.parametrize("key", ["packages", "constraints", "overrides"])
def test_no_decision_overrules_the_person(key):
    start("pandas==2.0.3\nnumpy\n", *NEW_TORCH)
    add_setting(f'{key} = ["numpy==2.0.0"]')
    made = make_here()
    assert (made["causes"], pins()["numpy"], pins()["pandas"]) == (["pin-moved"], "2.0.0", "2.2.2")
    assert config()[key] == ["numpy==2.0.0"]


def test_the_persons_override_of_the_framework_is_refused_and_not_replaced():
    start("torch\n")
    add_setting('overrides = ["torch==1.12.1"]')
    assert make_here()["verdict"] == "fail"
    assert config()["overrides"] == ["torch==1.12.1"]


def test_a_rule_adds_what_a_release_imports_and_does_not_require(index):
    index.add("simple", wheel("pytorch-lightning", "1.9.5"), on="2023-04-12")
    index.add("simple", wheel("setuptools", "82.0"), on="2026-02-01")
    assert start("pytorch-lightning\n", *PLAIN, "--python", "3.12")["verdict"] == "ok"
    assert pins()["setuptools"] == "65.0"


def test_a_package_that_needs_a_newer_numpy_than_the_project_allows_goes_back(index):
    index.add("simple", *(wheel("pyarrow", release) for release in ("24.0.0", "25.0.1", "26.0.0")), on="2026-10-01")
    assert start("pyarrow\nnumpy<2\n", *PLAIN)["verdict"] == "ok"
    assert pins()["pyarrow"] == "25.0.1"


def test_every_rule_says_why_and_from_where():
    for rule in load_matrix().rules:
        assert rule.name, rule
        assert rule.reason, rule
        assert rule.source, rule


def test_a_package_that_excludes_the_moved_framework_moves_to_the_first_release_that_admits_it(index):
    index.add("simple", wheel("trainer", "1.0", ["torch<1.13"]), on="2022-08-12")
    index.add("simple", wheel("trainer", "1.1", ["torch<1.13"]), wheel("trainer", "2.0", ["torch<2"]), on="2023-01-01")
    index.add("simple", wheel("trainer", "3.0", ["torch"]), on="2024-01-01")
    made = start("trainer==1.0\n", day="2022-09-01")
    assert (pins()["torch"], pins()["trainer"]) == ("1.13.1", "2.0")
    assert "trainer==1.0 became 2.0" in made["text"]
    assert_settled()


def test_one_with_no_such_release_is_named(index):
    index.add("simple", wheel("trainer", "1.0", ["torch<1.13"]), on="2022-08-12")
    made = start("trainer\n", day="2022-09-01")
    assert made["causes"] == ["pin-moved"]
    assert "trainer 1.0 does not admit the torch 1.13.1" in made["text"]


@pytest.mark.parametrize("line", ["keras", "keras==2.2.4"])
def test_keras_follows_the_tensorflow_that_the_gpu_needs(line, index, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CONDA_CHANNEL", f"{index.url}/conda")
    index.add("simple", wheel("tensorflow", "1.14.0"), wheel("keras", "2.2.4"), on="2019-06-19")
    index.add("simple", wheel("keras", "2.3.1"), on="2020-03-07")
    index.add("simple", wheel("keras", "2.4.2"), wheel("keras", "2.4.3"), on="2020-06-24")
    index.add("simple", wheel("tensorflow", "2.4.4"), wheel("keras", "2.6.0"), on="2021-11-01")
    index.add("simple", wheel("nvidia-cuda-nvcc-cu11", "11.8.89"), on="2022-10-03")
    code = "import keras, tensorflow\nif __name__ == '__main__':\n    keras.Model().fit()\n"
    made = start(f"tensorflow==1.14.0\n{line}\n", files={"train.py": code}, day="2020-02-01")
    assert made["causes"] == ["pin-moved"], made["text"]
    assert (pins()["tensorflow"], pins()["keras"]) == ("2.4.4", "2.4.3")
    assert_settled()


@pytest.mark.parametrize("options", [(), ("--as-of", "2024-01-10")])
def test_a_newer_cuda_takes_all_its_wheels_from_after_the_date(options, index):
    names = [f"nvidia-part{letter}" for letter in "abcdefghijklmno"]
    requires = [f"{name}==13.0" for name in names]
    index.add("simple", light_torch("2.9.1"), *(wheel(name, "13.0") for name in names), on="2025-11-12")
    index.add("whl/cu130", torch_wheel("2.9.1+cu130", "13.0", "sm_80", requires))
    commit("2024-01-10", {"train.py": TRAINS.format(""), "requirements.txt": "torch\ntqdm\n"})
    stack = ("--gpu", "a100", "--driver", "580", "--cuda", "13.0", "--framework-index", f"{index.url}/whl")
    made = make_here(*stack, "--base-image", PINNED_BASE, *options)
    assert made["exit"] == 0, made["text"]
    assert (pins()["torch"], pins()["tqdm"], pins()[names[-1]]) == ("2.9.1+cu130", "4.66", "13.0")
    assert_settled()


def test_a_source_package_with_a_range_that_todays_tools_refuse_is_locked_and_its_build_corrected(index):
    requires = "tqdm>=4.\n\n[all]\nopencv-python>=3.\n"
    files = {"setup.py": "raise SystemExit('refused')", "gym.egg-info/requires.txt": requires}
    index.add("simple", sdist("gym", "0.21.0", files), on="2021-10-06")
    assert start("gym==0.21.0\n")["verdict"] == "ok"
    assert pins()["tqdm"] == "4.66"
    assert "sitecustomize.py" in Path("gpu-env/Dockerfile").read_text()


def test_a_shallow_clone_is_not_dated_by_a_commit_that_may_have_changed_no_code(tmp_path, monkeypatch):
    commit("2023-01-10", {"train.py": TRAINS.format("")})
    commit("2026-06-01", {"README.md": "Words."})
    shell("git", "clone", "-q", "--depth=1", Path.cwd().as_uri(), tmp_path / "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    made = make_here("--gpu", "a100", *OPTIONS)
    assert made["causes"] == ["date-unknown"]
    assert "shallow clone" in said(made)
    assert "last commit that changed code" not in said(made)
    assert make_here()["causes"] == ["date-unknown"]
    assert make_here("--as-of", "2023-01-10")["verdict"] == "ok"
    assert pins()["torch"] == "1.13.1"


def test_a_copy_with_no_history_is_told_so_until_the_person_answers():
    write({"train.py": TRAINS.format(""), "requirements.txt": "torch\ntqdm\n"})
    assert make_here("--gpu", "a100", *OPTIONS)["causes"] == ["date-unknown"]
    assert_settled()
    assert make_here("--as-of", "today")["verdict"] == "ok"


def test_the_history_of_another_owners_repository_is_read(monkeypatch):
    commit("2023-01-10", {"part/train.py": TRAINS.format("")})
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    if os.geteuid() == 0:
        for path in (Path(), *Path().rglob("*")):
            shutil.chown(path, 12345)
    monkeypatch.chdir("part")
    assert make_here("--gpu", "a100", *OPTIONS)["verdict"] == "ok"
    assert config()["as_of"] == "2023-01-10"


@pytest.mark.index
@pytest.mark.slow
def test_a_pin_that_gives_way_goes_to_a_release_with_code_for_the_gpu_even_if_torch_must_move(monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    export = "dependencies:\n- python=3.10\n- numpy=1.26.4\n- pytorch=2.3.0\n- faiss-gpu=1.8.0\n"
    made = start(files={"environment.yml": export}, gpu="h100")
    assert made["causes"] == ["pin-moved"]
    assert within(pins()["faiss-gpu"], ">1.8")
    assert pins()["torch"] == "2.7.1"


def test_a_release_that_the_code_asserts_is_taken_or_the_verdict_is_fail(project):
    made = start("torch\nrich", code="import rich as r\nassert r.__version__ == '13.0.0'")
    assert made["causes"] == []
    assert pins()["rich"] == "13.0.0"
    assert_settled()
    Path("requirements.txt").write_text("torch\nrich>=13.7")
    assert make_here()["causes"] == ["import-failed"]


def test_libraries_that_are_built_on_a_moved_jax_come_to_its_time(project, index):
    for name, release, day in (("jax", "0.3.23", "2022-10-12"), ("jax", "0.4.23", "2023-12-13")):
        index.add("simple", wheel(name, release, extras=["cuda12-pip"]), on=day)
    for release, day in (("0.6.1", "2022-10-04"), ("0.7.5", "2023-10-28"), ("0.8.0", "2024-01-23")):
        index.add("simple", wheel("flax", release, ["jax"]), on=day)
    start("jax\nflax", files={"train.py": "import jax, flax\njax.grad"}, day="2022-10-17")
    assert pins()["jax"] == "0.4.23"
    assert pins()["flax"] == "0.7.5"
    assert_settled()


def test_the_pins_that_a_moved_framework_excludes_give_way_together(project, index, monkeypatch):
    index.add("simple", wheel("torch", "1.13.1", ["rich>=13.7", "pygments>=2.19"]), on="2022-12-15")
    monkeypatch.setattr("envbuild.settle.loop.MAX_REPAIRS", 2)  # the framework, and then its pins
    made = start("torch==1.12.1\nrich==13.0.0\npygments==2.17\ntqdm==4.64", day="2025-02-01")
    assert made["causes"] == ["pin-moved"]
    assert pins().items() >= {"rich": "13.7.1", "pygments": "2.19", "tqdm": "4.64"}.items()
