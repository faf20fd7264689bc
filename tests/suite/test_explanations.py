"""From kernels that really failed on an H100 to their cause, and the search for damage in a run and in a build."""

import json
import re
import subprocess
import sys

import pytest

from envbuild.render.smoke_config import expected_on_host
from envbuild.suite.answer import Answer
from envbuild.suite.explain import conclude, explain
from envbuild.suite.installation import InstalledPackages
from envbuild.suite.main import encode
from envbuild.suite.report import FoundGpu, Report
from tests.support.running import FIXTURES, ROOT, result
from tests.support.wheels import CUDNN, install_cudnn, install_nvrtc

H100 = FIXTURES / "h100"
GPU = FoundGpu(0, "NVIDIA H100 80GB HBM3", "9.0", 81079)


def real_failures(without, matrix):
    section = (H100 / "smoke-broken-images.txt").read_text().partition(f"== torch-without-{without}\n")[2]
    failures = []
    for name, detail in re.findall(r"^fail  (\S+) +GPU 0 +\S+ s  (.*)", section.partition("\n==")[0], re.M):
        answer = Answer("fail", detail, "wrong-result" if "differs" in detail else "")
        failures.append(explain(name, answer, expected_on_host(["torch"], matrix), GPU))
    return failures


@pytest.mark.parametrize(
    ("without", "causes", "words"),
    [
        ("libcudnn_engines_runtime_compiled.so.9", ["missing-library"], "convolution, attention and torchaudio"),
        ("libcudnn_engines_precompiled.so.9", ["missing-library", "wrong-result"], "nvidia-cudnn-cu13==9.19.0.56"),
        ("libnvrtc-builtins.so.13.0", ["missing-library"], "nvidia-cuda-nvrtc==13.0.88"),
    ],
)
def test_the_damaged_wheel_comes_first(without, causes, words, tmp_path, matrix):
    install_cudnn(tmp_path)
    install_nvrtc(tmp_path)
    next(tmp_path.rglob(without)).unlink()
    damage = InstalledPackages([str(tmp_path)], [], expected_on_host([], matrix).wheels).damage()
    findings = conclude(real_failures(without, matrix), [one.finding for one in damage])
    assert [finding.cause for finding in findings] == causes
    assert without in findings[0].message
    assert words in findings[0].text()
    assert not any("card" in finding.fix for finding in findings)


def test_with_no_damage_one_cause_is_still_one_finding(matrix):
    (finding,) = conclude(real_failures("libcudnn_engines_runtime_compiled.so.9", matrix), [])
    assert finding.message.startswith("convolution, attention and torchaudio failed on GPU 0. In convolution:")
    (wrong,) = conclude(real_failures("libcudnn_engines_precompiled.so.9", matrix), [])
    assert wrong.fix.index("library") < wrong.fix.index("test the card")


def test_the_builds_last_step_fails_on_a_missing_library(tmp_path, matrix, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{tmp_path}")
    expected = encode(expected_on_host([], matrix).as_json())
    command = [sys.executable, "-m", "envbuild.suite.main", "--image-check", "--events", expected]
    install_cudnn(tmp_path)
    assert subprocess.run(command).returncode == 0
    (tmp_path / CUDNN / "libcudnn_heuristic.so.9").unlink()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "lacks libcudnn_heuristic.so.9" in done.stdout


@pytest.mark.parametrize("name", ["smoke-torch.json", "smoke-jax.json"])
def test_a_released_report_is_read_and_nothing_of_it_is_lost(name):
    (printed,) = json.loads((H100 / name).read_text())["targets"]
    assert Report.from_json(printed).as_json() == {**printed, "built_with": {}}


def test_smoke_on_the_host_names_the_wheel_behind_a_failed_import(tmp_path):
    install_cudnn(tmp_path)
    (tmp_path / CUDNN / "libcudnn.so.9").unlink()
    (tmp_path / "torch.py").write_text("import ctypes; ctypes.CDLL('/nowhere/libcudnn.so.9')")
    answer = result("smoke", "--host", "--device", "cpu", "--framework", "torch", env={"PYTHONPATH": tmp_path})
    assert answer["causes"] == ["missing-library"]
    assert "nvidia-cudnn-cu13 9.19.0.56 lacks" in answer["text"]
    (tmp_path / "torch.py").write_text("raise ValueError('of its own')")
    answer = result("smoke", "--host", "--device", "cpu", "--framework", "torch", env={"PYTHONPATH": tmp_path})
    assert answer["causes"] == ["missing-library", "kernel-failed"]
    assert "of its own" in answer["text"]
