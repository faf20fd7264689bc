"""Own steps, the development layer, conda-forge's packages and an image file, in real Docker."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.projects import write
from tests.support.running import result, run, shell
from tests.support.training import make_small

pytestmark = [pytest.mark.engine, pytest.mark.slow]
STEPS = "RUN printf '#!/bin/sh\\necho own step' > /usr/local/bin/own \\\n && chmod 755 /usr/local/bin/own\n"
BUILD = ("build", "--apt-mirror", "base", "--network", "host", "--no-audit")


def set_up(lines):
    file = Path("gpu-env/envbuild.toml")
    file.write_text(lines + file.read_text())
    made = result("make")
    assert made["exit"] == 0, made["text"]
    return made["image"]


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("APT_MIRROR", "base")
    index, _ = make_small(Path.cwd())
    yield
    index.close()


def test_an_image_with_own_steps_its_tools_and_its_file(folder):
    write({"steps": STEPS})
    image = set_up('steps = "../steps"\ndev = ["six"]\nwith = ["dev"]\n')
    built = result(*BUILD, "--output", "env.tar")
    assert built["exit"] == 0, built["text"]
    imports_six = ("--", "sh", "-c", "python -c 'import six' 2>/dev/null")
    assert run("run", "--gpus", "none", *imports_six).returncode == 1
    assert run("run", "--gpus", "none", "--dev", *imports_six).returncode == 0
    shell("docker", "rmi", *shell("docker", "images", "--quiet", f"{image}-dev-*").split())
    variables = {**os.environ, "GPUS": "none", "BUILD_FLAGS": "--network host"}
    in_shell = subprocess.run(["make", "-C", "gpu-env", "shell"], input=b"python -c 'import six'", env=variables)
    assert in_shell.returncode == 0

    shell("docker", "rmi", *shell("docker", "images", "--quiet", f"{image}-dev-*").split(), image)
    assert run("run", "--gpus", "none", "--image", "env.tar", "--", "own").stdout == "own step\n"
    write({"mine.tar": "mine"})
    assert result(*BUILD, "--output", "mine.tar")["causes"] == ["bad-input"]


def test_a_misspelt_system_package_is_named(folder):
    set_up('system = ["gitt"]\n')
    built = result(*BUILD)
    assert "no system package called gitt" in built["text"]
    assert "project.lock" not in built["stderr"]
