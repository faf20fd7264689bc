"""A package that only conda-forge has."""

import platform
from pathlib import Path

import pytest

from tests.support.index import PLACEHOLDER
from tests.support.making import make_here, pins
from tests.support.projects import TRAINS, commit, make, settled, write
from tests.support.running import needs_git, result, shell
from tests.support.settling import add_setting, assert_settled

pytestmark = needs_git
PYTHON = ".".join(platform.python_version_tuple()[:2])
HERE = ("--python", PYTHON, "--platform", platform.machine())
FILE = "channels: [{}]\ndependencies:\n- pytorch\n- numpy=1.26\n- graph-tool\n"
LOCK = Path("gpu-env/locks/packages.conda.lock")


def graph_tool(number, numpy):
    code = f"import helper, numpy\nHOME = '{PLACEHOLDER}/share'"
    return "graph-tool", number, ["python", "helper", f"numpy {numpy}"], {"site-packages/graph_tool.py": code}


@pytest.fixture
def channel(dated, index, monkeypatch):
    packages = [
        ("python", f"{PYTHON}.1", [], {}),
        ("numpy", "1.26.4", ["python", "blas"], {}),
        ("numpy", "2.0.0", ["python", "blas"], {}),
        ("blas", "1", [], {}),
        ("helper", "1", ["python"], {f"lib/python{PYTHON}/site-packages/helper.py": ""}),
        graph_tool("2.58", "<2"),
        graph_tool("2.80", ">=2"),
    ]
    index.serve_conda("conda", *packages)
    monkeypatch.setenv("ENVBUILD_CONDA_CHANNEL", f"{index.url}/conda")


def start(channels="conda-forge"):
    commit("2024-06-01", {"train.py": TRAINS.format("import graph_tool"), "environment.yml": FILE.format(channels)})


def test_it_is_locked_to_fit_the_indexs_packages_and_imports(channel):
    start()
    made = make(*HERE, "--mend")
    assert made["causes"] == [], made["text"]
    assert pins()["numpy"] == "1.26.2"
    files = [line.split("/")[-1].split("#")[0] for line in LOCK.read_text().splitlines() if "://" in line]
    assert files == ["graph-tool-2.58-py_0.tar.bz2", "helper-1-py_0.tar.bz2"]
    assert_settled()

    assert result("install", "--venv", "../venv", "--no-check")["exit"] == 0
    home = shell("../venv/bin/python", "-c", "import graph_tool; print(graph_tool.HOME)")
    assert Path(home.strip()) == Path("../venv/envbuild/packages/share").resolve()


def test_a_package_that_the_project_leaves_open_moves_to_fit_it(channel):
    commit("2026-06-01", {"train.py": TRAINS.format("import graph_tool")})
    write({"environment.yml": "channels: [conda-forge]\ndependencies: [pytorch, graph-tool<2.60]"})
    assert make(*HERE)["causes"] == []
    assert pins()["numpy"] == "1.26.2"
    assert_settled()


def test_a_project_that_does_not_name_the_channel_gets_nothing_from_it(channel):
    start("ours")
    assert sorted(make(*HERE)["causes"]) == ["missing-tool", "undeclared-import"]
    assert "conda" not in settled()


@pytest.mark.parametrize(("spec", "cause"), [("graph-tool>=2.80", "unresolvable"), ("other::a", "bad-input")])
def test_one_that_cannot_be_had_is_refused(channel, spec, cause):
    start()
    make(*HERE)
    add_setting(f'conda = ["{spec}"]')
    assert make_here()["causes"] == [cause]
