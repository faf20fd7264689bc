"""`make --with cpu` and `--with dev`."""

import platform
import re
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.index import wheel
from tests.support.making import make_here, pins
from tests.support.projects import TRAINS, commit, said, write
from tests.support.running import PINNED_BASE, needs_git, result, run, shell
from tests.support.settling import add_setting, assert_settled, moved, start

pytestmark = needs_git
HERE = ("--python", ".".join(platform.python_version_tuple()[:2]), "--platform", platform.machine())
LINUX, MAC, WINDOWS = "manylinux_2_17_x86_64", "macosx_11_0_arm64", "win_amd64"
CPU_LOCK = Path("gpu-env/requirements-cpu.lock")


def built(name, release, requires=(), systems=(LINUX, MAC, WINDOWS)):
    return [wheel(name, release, requires, tag=f"py3-none-{system}") for system in systems]


def installed_on(system):
    command = [find_uv_bin(), "--no-config", "pip", "install", "--python", sys.executable, "--require-hashes"]
    shell(*command, "--python-platform", system, "--target", f"../{system}", "-r", CPU_LOCK)
    return dict(path.stem.replace("_", "-").rsplit("-", 1) for path in Path(f"../{system}").glob("*.dist-info"))


@pytest.fixture
def laptop(project, index):
    nvidia = ["nvidia-cublas-cu12; sys_platform == 'linux'"]
    packages = [*built("torch", "2.3.0", nvidia), wheel("nvidia-cublas-cu12", "12.1"), wheel("colorama", "1")]
    packages += [*built("fast", "1", systems=[LINUX, MAC]), *built("fast", "0.9"), wheel("trainer", "1", ["fast"])]
    packages += [
        wheel("bars", "1", ["colorama; sys_platform == 'win32'"]),
        wheel("kernels", "1", ["nvidia-cublas-cu12"]),
    ]
    index.add("simple", *packages, on="2024-04-24")
    commit("2024-06-01", {"train.py": TRAINS.format(""), "requirements.txt": "torch\ntrainer\nbars\nkernels\n"})
    return ("--gpu", "a100", "--driver", "580", "--base-image", PINNED_BASE, "--framework-index", f"{index.url}/whl")


def test_each_system_gets_the_same_releases_and_nothing_of_nvidias(laptop, index):
    index.add("whl/cpu", *built("torch", "2.3.0+cpu", systems=[LINUX]))
    plain = make_here(*laptop)
    made = make_here("--with", "cpu")
    assert made["causes"] == []
    assert made["image"] == plain["image"]
    everywhere = {"torch": "2.3.0", "bars": "1", "numpy": pins()["numpy"]}
    with_fast = everywhere | {"trainer": "1", "fast": "1"}
    assert installed_on("x86_64-manylinux_2_28").items() >= (with_fast | {"torch": "2.3.0+cpu"}).items()
    assert installed_on("aarch64-apple-darwin").items() >= with_fast.items()
    windows = installed_on("x86_64-pc-windows-msvc")
    assert windows.items() >= (everywhere | {"colorama": "1"}).items()
    assert "fast" not in windows
    assert "nvidia" not in CPU_LOCK.read_text()
    assert "leaves out kernels, trainer on Windows" in said(made)
    assert_settled()
    CPU_LOCK.write_text("")
    assert make_here("--locked")["causes"] == ["drift"]


def test_with_no_cpu_build_linux_gets_the_default_one_and_a_warning(laptop):
    assert make_here(*laptop, "--with", "cpu")["causes"] == ["index-unreachable"]
    assert installed_on("x86_64-manylinux_2_28")["torch"] == "2.3.0"


def test_a_lock_that_envbuild_toml_asks_for_and_lacks_is_drift(project):
    start("torch")
    add_setting('with = ["cpu"]')
    assert make_here("--locked")["causes"] == ["drift"]


def dev_pins():
    return dict(re.findall(r"^(\S+)==(\S+)", Path("gpu-env/locks/dev.lock").read_text(), re.M))


@pytest.fixture
def tools(project, index):
    files = {
        "checker.py": "def main(): print('checked')",
        "checker-1.dist-info/entry_points.txt": "[console_scripts]\npytest = checker:main",
    }
    index.add("simple", wheel("checker", "1", ["rich"], files), wheel("checker", "2", ["rich>=14"]), on="2025-06-01")
    index.add("simple", wheel("greedy", "1", ["rich>=14"]), on="2025-06-01")


def test_tools_are_held_to_the_trainings_pins_and_leave_its_image_alone(tools):
    plain = start("torch\nrich", *HERE, files={"requirements-dev.txt": "-r requirements.txt\nchecker\n"})
    made = make_here("--with", "dev")
    assert made["image"] == plain["image"]
    assert dev_pins() == {"checker": "1"}
    assert_settled()
    write({"requirements-dev.txt": "checker\neinops\ngreedy\n"})
    assert make_here("--locked")["causes"] == ["drift"]
    made = make_here()
    assert moved(made) == {"einops": "0.8.1"}
    assert "leaves out greedy" in made["text"]


def test_a_venv_runs_its_own_tool_and_never_the_hosts(tools, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    start("torch\nrich", *HERE)
    add_setting('dev = ["checker"]')
    make_here("--with", "dev")
    assert result("install", "--venv", "../venv", "--no-check")["exit"] == 0
    refused = run("run", "--venv", "../venv", "--", "pytest")
    assert refused.returncode == 2
    assert "--with dev" in refused.stderr
    assert run("run", "--venv", "../venv", "--dev", "--", "true").returncode == 2
    assert moved(result("install", "--venv", "../venv", "--no-check", "--dev")) == {"checker": "1"}
    assert run("run", "--venv", "../venv", "--dev", "--", "pytest").stdout == "checked\n"
