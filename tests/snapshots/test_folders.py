"""Whole generated folders. After a change that is meant, run `make test ARGS="tests/snapshots --snapshot-update"`."""

import json
from pathlib import Path

import pytest

from tests.support.index import sdist, wheel
from tests.support.making import HEADLINE
from tests.support.running import PINNED_BASE, ROOT, run

BASE = ("--base-image", PINNED_BASE)
SHIPPED = {
    path.read_text(): path.name
    for folder in ("envbuild", "templates")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".py", ".sh", ".lock")
}


def shown(path):
    text = path.read_text()
    if text in SHIPPED:  # not image/install.py, since a change to it rebuilds every user's CUDA layers
        return "(a copy of envbuild's own)\n"
    if path.name == "expected.json":  # the symptoms and the rules for wheels are the matrix's rows, word for word
        expected = json.loads(text)
        assert expected.pop("symptoms")
        assert expected.pop("wheels")
        return json.dumps(expected, indent=1) + "\n"
    return text


@pytest.fixture
def made(small, index, steady, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CONDA_CHANNEL", f"{index.url}/conda")

    def make(*options):
        done = run("make", *options)
        assert done.returncode == 0, done.stdout + done.stderr
        files = sorted(path for path in Path("gpu-env").rglob("*") if path.is_file())
        return steady(done.stdout + "".join(f"\n==> {path.as_posix()}\n{shown(path)}" for path in files))

    return make


def test_torch(made, snapshot):
    assert made(*HEADLINE) == snapshot


def test_tensorflow_with_cuda_from_conda(made, index, snapshot):
    index.add("simple", wheel("tensorflow", "2.2.3", ["numpy", "protobuf"]), wheel("protobuf", "3.20.3"))
    index.add("simple", wheel("protobuf", "5.0"), wheel("numpy", "1.18.5"))
    assert made("--gpu", "v100", "--framework", "tensorflow==2.2.3", *BASE) == snapshot


def test_an_extension(made, index, snapshot):
    setup = "from torch.utils.cpp_extension import CUDAExtension\nsetup(name='flash_attn')\n"
    about = "Metadata-Version: 2.1\nName: flash_attn\nVersion: 2.8.3\nRequires-Dist: torch\n"
    index.add("simple", sdist("flash_attn", "2.8.3", {"PKG-INFO": about, "setup.py": setup}))
    index.add("simple", wheel("ninja", "1.0"), wheel("packaging", "25.0"), wheel("psutil", "7.0"))
    index.add_conda("conda", ("cuda-nvcc-impl", "12.8.93"), ("cuda-version", "12.8"))
    Path("requirements.txt").write_text("torch==2.10.0\nflash-attn\n")
    assert made("--gpu", "a100", "-r", "requirements.txt", *BASE) == snapshot


def test_several_environments(made, snapshot):
    Path("gpu-env").mkdir()
    Path("gpu-env/envbuild.toml").write_text(
        f'framework = "torch"\npypi_only = true\nbase_image = "{PINNED_BASE}"\n[matrix]\ngpu = ["v100", "h100"]\n'
    )
    assert made() == snapshot
