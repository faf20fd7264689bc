"""`make --mend`, on small wheels that really fail to import together."""

import platform
import sys
from pathlib import Path

import pytest

from tests.support.confinement import needs_confinement
from tests.support.index import wheel
from tests.support.making import pins
from tests.support.projects import TRAINS, commit, config, make, said
from tests.support.running import needs_git

pytestmark = [needs_git, needs_confinement, pytest.mark.usefixtures("dated")]


def module(name, version, text, requires=()):
    return wheel(name, version, requires, {f"{name}/__init__.py": text})


def mend(imports, requirements):
    if sys.version_info >= (3, 15):
        pytest.skip("torch 2.10 has no wheel for this Python")
    commit("2026-03-01", {"train.py": TRAINS.format(imports), "requirements.txt": requirements})
    return make("--mend", "--python", "{}.{}".format(*sys.version_info), "--platform", "amd64")


@pytest.fixture(autouse=True)
def on_the_locks_platform():
    if platform.machine() != "x86_64":
        pytest.xfail("the default index's torch 2.10 has no CUDA on Arm, and a lock for x86-64 does not install here")


def test_a_package_is_held_to_its_neighbours_time_and_what_it_forgot_is_added(index):
    index.add("simple", module("engine", "0.21", "old = 1"), module("adapters", "0.4", "import yaml"), on="2023-07-13")
    index.add("simple", module("adapters", "0.10", "from engine import new", ["engine"]), on="2024-03-21")
    made = mend("import adapters", "engine==0.21\nadapters\n")
    assert (made["verdict"], pins()["adapters"], pins()["pyyaml"]) == ("ok", "0.4", "6.0")
    assert (config()["constraints"], config()["packages"]) == (["adapters<=0.4"], ["pyyaml"])
    assert "held to the time of engine" in said(made)
    assert "cannot import name 'new'" in config()["reasons"]["constraints = adapters<=0.4"]
    assert "site-packages" not in Path("gpu-env/envbuild.toml").read_text()
    assert sorted(path.name for path in Path().iterdir()) == [".git", "gpu-env", "requirements.txt", "train.py"]


def test_a_package_that_the_project_has_fallen_behind_steps_back(index):
    index.add("simple", module("client", "0.27", "Thing = 1"), on="2024-06-01")
    index.add("simple", module("client", "1.0", ""), on="2025-10-01")
    index.add("simple", module("client", "1.1", ""), on="2026-02-01")
    assert mend("from client import Thing", "client")["verdict"] == "ok"
    assert pins()["client"] == "0.27"
    assert config()["as_of"] == "2026-03-01"


def test_a_project_written_against_a_nightly_gets_the_release_that_followed(index):
    index.add("simple", module("client", "0.1", ""), on="2026-02-01")
    index.add("simple", module("client", "0.2", "Thing = 1"), on="2026-04-01")
    index.add("simple", module("client", "1.0", ""), on="2026-11-01")
    assert mend("from client import Thing", "client")["verdict"] == "ok"
    assert pins()["client"] == "0.2"


def test_what_cannot_be_mended_fails_with_its_package_and_changes_nothing(index):
    index.add("simple", module("broken", "1.0", "import mystery"), wheel("mystery", "1.0"), on="2024-06-01")
    made = mend("import broken", "broken")
    assert made["causes"] == ["import-failed"]
    assert "broken (broken/__init__.py:1)" in made["text"]
    assert "mystery" not in pins()
    assert "constraints" not in config()


def test_a_change_that_gets_no_further_is_undone(index):
    index.add("simple", module("client", "1.0", ""), on="2025-06-01")
    index.add("simple", module("client", "1.1", ""), on="2026-02-01")
    made = mend("from client import Thing", "client")
    assert (made["causes"], pins()["client"]) == (["import-failed"], "1.1")
    assert list(config()["reasons"]) == ["as_of = 2026-03-01"]


def test_a_part_of_the_project_that_was_not_built_is_not_blamed_on_a_package():
    commit("2026-02-01", {"align/__init__.py": "from .core import path"})
    made = mend("import align", "")
    assert made["causes"] == ["import-failed"]
    assert "align.core belongs to the project" in made["text"]


def test_a_download_that_is_damaged_changes_no_request(index):
    index.add("simple", module("client", "1.0", ""), on="2024-06-01")
    commit("2026-03-01", {"train.py": TRAINS.format("import client"), "requirements.txt": "client"})
    assert make("--python", "{}.{}".format(*sys.version_info), "--platform", "amd64")["exit"] == 0
    (path,) = [path for path in index.files if "client-1.0" in path and path.endswith(".whl")]
    index.files[path] = module("client", "1.0", "changed = 1")[1]
    made = mend("import client, os", "client")
    assert (made["verdict"], made["causes"]) == ("unknown", ["build-unfinished"])
    assert "constraints" not in config()


@pytest.mark.parametrize(
    ("text", "system"),
    [
        ("raise ImportError('libGL.so.1: cannot open shared object file')", ["libgl1"]),
        ("raise RuntimeError('Found no NVIDIA driver on your system')", None),
        ("import socket\nsocket.create_connection(('example.invalid', 80))", None),
    ],
)
def test_what_this_machine_cannot_show_is_never_ok(text, system, index):
    index.add("simple", module("needy", "1.0", text), on="2024-06-01")
    assert mend("import needy", "needy")["causes"] == ["imports-unproven"]
    assert config().get("system") == system


def test_an_optional_package_that_breaks_an_import_is_left_out(index):
    looks = "import importlib.util\nif importlib.util.find_spec('speedup'):\n    import speedup"
    index.add("simple", module("models", "1.0", looks), module("speedup", "1.0", "1 / 0"), on="2024-06-01")
    made = mend("import models", "models\nspeedup==1.0")
    assert made["causes"] == ["pin-moved"]
    assert config()["without"] == ["speedup"]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the nearest torch that runs has no wheel for this Python")
def test_code_that_needs_an_earlier_framework_than_runs_is_given_up_after_one_try(index):
    index.add("simple", module("client", "0.1", ""), on="2023-01-01")
    index.add("simple", module("client", "0.2", ""), on="2026-02-01")
    made = mend("import client\nfrom torch import long_gone", "torch==1.12.1\nclient")
    assert "import-failed" in made["causes"]
    assert made["stderr"].count("Trying the imports") == 1, made["stderr"]
