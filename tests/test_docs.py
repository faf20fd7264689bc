"""The commands, settings and links that the manual and the help show."""

import os
import re
import shlex
import sys
from pathlib import Path

import click
import pytest

from envbuild.cli import COMMANDS, envbuild
from envbuild.stack.request import KEYS, OPTIONS
from tests.support.guides import GUIDES
from tests.support.index import torch_wheel, wheel
from tests.support.making import HEADLINE, make
from tests.support.running import FIXTURES, PINNED_BASE, ROOT, result, run

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These need an engine, a cluster or an index with dates and real wheels, so here they are only parsed.
ELSEWHERE = r"^(build|bundle|install|run|smoke(?! --host)|matrix refresh)|--smoke|--as-of|:latest|^make.* -- "
# For each of the other commands, its exit status and a part of what it prints.
OUTCOMES = {
    r"audit \.venv --gpu rtx5090": (1, "[arch-too-new]"),
    r"audit \.venv --gpu rtx5090 --driver 570": (1, "[driver-too-old]"),
    r"audit flash_attn.*": (0, "A100"),
    r"check --gpu \w*3090 --framework \w+==2\.2.*": (1, "--framework tensorflow==2.4.4"),
    r"check .*torch==2\.5\.1 --package onnxruntime-gpu": (1, "fits is onnxruntime-gpu==1.26.0"),
    r"check --gpu a100 --framework torch==1\.12\.1": (1, "--framework torch==1.12.1+cu116"),
    r"check --gpu gtx1080 --framework torch --os windows": (1, "[cpu-build]"),
    r"diagnose (- --gpu auto|train\.log)": (1, "[out-of-memory]"),
    r"diagnose train\.log --gpu a100 --framework torch==1\.12\.1": (1, "[arch-too-new]"),
    r"doctor": (0, "580.65.06"),
    r"doctor --python .*": (0, "venvs/train/bin/python"),
    r"fit --params 760M --gpu gtx1080": (1, "11.32 GiB"),
    r"fit --params 7B .*--lora 40M": (0, "3.56 GiB"),
    r"fit --params 7B .*--gpus 4": (0, "13.04 GiB"),
    r"matrix --framework torch --driver 535": (0, "cu126"),
    r"matrix .*--html matrix\.html": (0, "Wrote matrix.html"),
    r"matrix add report\.json": (0, "torch 2.11.0"),
}


def documented_commands():
    # test_guides.py follows the console blocks of the guides.
    texts = [re.sub(r"(?s)```console.*?```" if page in GUIDES else "^$", "", page.read_text()) for page in PAGES]
    texts.append(envbuild.help)
    texts += [envbuild.get_command(None, name).help for name in COMMANDS]
    pattern = rf"(?:^\s*(?:\$ )?|\| |bin/)envbuild ((?:{'|'.join(COMMANDS)})\b[^#\n]*)"
    return sorted({line.strip() for text in texts for line in re.findall(pattern, text, re.M)})


@pytest.fixture
def project(small, nvidia_smi, monkeypatch):
    """All that the examples name."""
    nvidia_smi(("NVIDIA A100-SXM4-40GB", "580.65.06", "40960"))
    monkeypatch.setenv("HOME", str(small))
    Path("train.log").write_text("CUDA out of memory")
    Path("requirements.txt").write_text("torch\n")
    Path("report.json").write_text((FIXTURES / "h100/smoke-torch.json").read_text())
    Path("pyproject.toml").write_text(
        '[project]\ndependencies = ["torch"]\noptional-dependencies.train = []\n[dependency-groups]\ndev = []\n'
    )
    Path(".venv").mkdir()
    Path(".venv/a.so").write_bytes((FIXTURES / "libraries/plain.so").read_bytes())
    Path("flash_attn-2.8.3-cp312-cp312-linux_x86_64.whl").write_bytes(torch_wheel("1", "", "", library="plain.so")[1])
    Path("venvs").mkdir()
    Path("venvs/train").symlink_to(sys.prefix)


@pytest.mark.parametrize("line", documented_commands())
def test_a_documented_command(line, project):
    name, *arguments = (os.path.expanduser(word) for word in shlex.split(line))
    if re.search(ELSEWHERE, line):
        envbuild.get_command(None, name).make_context(name, arguments, click.Context(envbuild)).close()
    elif name == "make":
        make(*HEADLINE) if "--out" in arguments else None
        assert make(*arguments, "--base-image", PINNED_BASE)["exit"] == 0
    elif name == "why":
        make(*HEADLINE)
        assert result(name, *arguments)["release"] == "2.3.0"
    elif name == "smoke":
        assert result(name, *arguments, env={"CUDA_VISIBLE_DEVICES": "-1"})["causes"] == ["no-gpu-access"]
    else:
        done = run(name, *arguments, stdin=b"CUDA out of memory")
        ((status, said),) = [outcome for pattern, outcome in OUTCOMES.items() if re.fullmatch(pattern, line)]
        assert done.returncode == status and said in done.stdout


def blocks(page):
    return re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_documented_settings(project, index, monkeypatch):
    index.add("simple", wheel("wandb", "1.0"), wheel("ninja", "1.0"))
    index.add_conda("conda", ("cuda-nvcc-impl", "12.8"), ("cuda-version", "12.8"))
    monkeypatch.setenv("ENVBUILD_CONDA_CHANNEL", f"{index.url}/conda")
    Path("gpu-env").mkdir()
    Path("gpu-env/envbuild.toml").write_text(
        f'base_image = "{PINNED_BASE}"\npypi_only = true\n{blocks("folder.md")[0]}'
    )
    assert make()["verdict"] == "ok" and "HF_HOME" in Path("gpu-env/Dockerfile").read_text()


def test_the_documented_matrix_row(tmp_path):
    (tmp_path / "frameworks").mkdir()
    (tmp_path / "frameworks/torch.toml").write_text(blocks("compatibility.md")[0], encoding="utf-16")
    made = make("--gpu", "a100", "--framework", "torch==2.9.0", cwd=tmp_path, env={"ENVBUILD_MATRIX": tmp_path})
    assert "corrupts our checkpoints" in made["text"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        assert anchor in ["", *(re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings)]


def test_every_key_of_the_request_is_in_the_manual_or_is_an_option():
    described = (ROOT / "docs/folder.md").read_text()
    assert [key for key in KEYS if key not in OPTIONS and not re.search(rf"^\[?{key}\b", described, re.M)] == []
