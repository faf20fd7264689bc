"""`bundle`, and `install --bundle` with the index gone."""

import platform
from pathlib import Path

import pytest

from tests.support.index import sdist, wheel
from tests.support.making import make_here
from tests.support.projects import commit, write
from tests.support.running import needs_git, result, shell
from tests.support.settling import start

pytestmark = needs_git
PYTHON = ".".join(platform.python_version_tuple()[:2])
BACKEND = """
import pathlib
def build_wheel(folder, *_, **__):
    pathlib.Path(folder, {name!r}).write_bytes({data!r})
    return {name!r}
"""


def source_of(name):
    filename, data = wheel(name, "1.0")
    system = '[build-system]\nrequires = ["einops"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    manifest = f'{system}[project]\nname = "{name}"\nversion = "1.0"\ndependencies = []\n'
    return {"pyproject.toml": manifest, "backend.py": BACKEND.format(name=filename, data=data)}


@pytest.fixture
def bundled(project, index, monkeypatch, tmp_path):
    index.serve_conda("conda", ("python", f"{PYTHON}.1", [], {}), ("forged", "1", [], {"site-packages/forged.py": ""}))
    monkeypatch.setenv("ENVBUILD_CONDA_CHANNEL", f"{index.url}/conda")
    index.add("simple", sdist("sourced", "1.0", source_of("sourced")), on="2024-01-01")
    index.add("files", wheel("linked", "1.0"))
    index.add("ours", wheel("private", "1.0"))
    commit("2024-01-01", source_of("committed"), tmp_path / "repository")
    lines = (
        f"--extra-index-url {index.url}/ours\ntorch\nsourced\nprivate\ncommitted @ git+file://{tmp_path}/repository\n"
    )
    lines += f"linked @ {index.url}/files/linked-1.0-py3-none-any.whl\n"
    write({"gpu-env/envbuild.toml": 'conda = ["forged"]\n'})
    made = start(lines, "--python", PYTHON, "--platform", platform.machine(), "--force")
    assert made["causes"] == [], made["text"]
    made = result("bundle", "../bundle")
    assert made["causes"] == [], made["text"]
    for name in ("UV_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "other-machine" / name))
    return tmp_path / "bundle"


def install():
    return result("install", "--venv", "../venv", "--bundle", "../bundle", "--no-check")


def test_it_installs_after_every_source_has_gone(bundled, index, tmp_path):
    index.files.clear()
    (tmp_path / "repository").rename(tmp_path / "gone")
    index.requests.clear()
    installed = install()
    assert installed["exit"] == 0, installed["text"]
    shell("../venv/bin/python", "-c", "import torch, sourced, private, committed, linked, forged")
    assert index.requests == []


def test_a_changed_byte_or_another_lock_is_refused_before_anything_is_installed(bundled):
    for file in (bundled / "files").glob("*[rd]*.tar*"):
        whole = file.read_bytes()
        file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        assert install()["causes"] == ["hash-mismatch"]
        file.write_bytes(whole)
    write({"requirements.txt": "torch\nrich\n"})
    make_here()
    assert install()["causes"] == ["drift"]
    assert not Path("../venv").exists()
    assert result("bundle", "../bundle")["exit"] == 0
    assert not list(bundled.glob("files/sourced*"))
    assert install()["exit"] == 0
    assert result("bundle", ".")["causes"] == ["bad-input"]
