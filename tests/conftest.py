import os
import sys

import pytest
from hypothesis import settings

from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import shipped
from tests.support.index import Index, torch_wheel, wheel

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")

# Each marker, and the variable that shows its services are up.
NEEDS = {"engine": "ENVBUILD_TEST_BASE", "framework": "ENVBUILD_TEST_PYTHON", "cluster": "ENVBUILD_TEST_CLUSTERS"}


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no worker is left alone with one at the end.

    Only one of them builds images at the start, since the others would wait for its layers.
    """
    building = [item.path for item in items if item.get_closest_marker("engine")]
    training = [item.path for item in items if item.get_closest_marker("framework")]
    order = list(dict.fromkeys([*building[:1], *training, *building]))
    places = {path: place for place, path in enumerate(order)}
    items.sort(key=lambda item: places.get(item.path, len(order)))


def pytest_runtest_setup(item):
    for marker, variable in NEEDS.items():
        if item.get_closest_marker(marker) and not os.environ.get(variable):
            if os.environ.get("ENVBUILD_TEST_NO_SKIPS"):
                pytest.fail(f"{variable} is not set, and this run may skip nothing")
            pytest.skip(f"needs {variable}; .ci/run sets it up")


@pytest.fixture(autouse=True)
def own_settings(tmp_path_factory, monkeypatch):
    """No test reads or writes this machine's matrix folder, takes its extra indexes, or finds a gpu-env here."""
    monkeypatch.chdir(tmp_path_factory.mktemp("here"))
    monkeypatch.setenv("ENVBUILD_DEBUG", "1")  # so that a fault of its own is a traceback, which `run` catches
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
    for name in ("MAKEFLAGS", "MAKELEVEL", "ARGS"):  # from the project's own Makefile
        monkeypatch.delenv(name, raising=False)
    for name in (
        "ENVBUILD_MATRIX",
        "ENVBUILD_ENGINE",
        "UV_INDEX",
        "UV_EXTRA_INDEX_URL",
        "PIP_EXTRA_INDEX_URL",
        "PIP_FIND_LINKS",
        "UV_FIND_LINKS",
        "PIP_CONSTRAINT",
        "UV_CONSTRAINT",
        "APT_MIRROR",
    ):
        monkeypatch.delenv(name, raising=False)
    # It comes last among pip's files, so this machine's index and certificate still count.
    own = tmp_path_factory.mktemp("pip") / "pip.conf"
    own.write_text("[install]\nextra-index-url =\nfind-links =\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(own))


@pytest.fixture(scope="session")
def matrix():
    return Matrix([shipped("matrices")])


@pytest.fixture
def index():
    served = Index()
    yield served
    served.close()


@pytest.fixture
def small(index, tmp_path, monkeypatch):
    """A project folder, with a loopback index as the default one. It has small wheels under real version numbers."""
    for version, cuda in (
        ("1.12.1", "10.2"),
        ("1.13.1", "11.7"),
        ("2.0.1", "11.7"),
        ("2.10.0", "12.8"),
        ("2.14.1", "13.0"),
    ):
        index.add("simple", torch_wheel(version, cuda, "sm_70"))
    index.add("simple", torch_wheel("2.16.0", "13.2", "sm_80", ["filelock"]))
    index.add("simple", wheel("numpy", "1.26.4"), wheel("numpy", "2.3.0"), wheel("pip", "25.0"))
    index.add("simple", wheel("filelock", "3.0"), wheel("setuptools", "69.0"), wheel("wheel", "0.45"))
    index.add("whl/cu126", torch_wheel("2.14.1+cu126", "12.6", "sm_60", ["filelock"]), wheel("filelock", "9.0"))
    index.add("whl/cu116", torch_wheel("1.12.1+cu116", "11.6", "sm_80"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/simple")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "1")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts a stand-in nvidia-smi on PATH. It knows only the fields that its rows have."""

    def install(*rows, says="", listing=""):
        folder = tmp_path / "smi"
        folder.mkdir(exist_ok=True)
        (folder / "nvidia-smi").write_text(
            f"#!{sys.executable}\nROWS, SAYS, LISTING = {(rows, says, listing)!r}\n{_NVIDIA_SMI}"
        )
        (folder / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    return install


_NVIDIA_SMI = """
import sys
if SAYS:
    print(SAYS)
    sys.exit(18)
if sys.argv[1] == "-L":
    print(LISTING)
    sys.exit()
KNOWN = ["name", "driver_version", "memory.total", "mig.mode.current", "compute_cap"][: len(ROWS[0])]
fields = sys.argv[1].split("=")[1].split(",")
for field in set(fields) - set(KNOWN):
    print(f'Field "{field}" is not a valid field to query.')
    sys.exit(2)
for row in ROWS:
    print(", ".join(row[KNOWN.index(field)] for field in fields))
"""
