"""The suite against a stand-in driver. Nothing here shows how a real GPU behaves."""

import ast
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from uv import find_uv_bin

from envbuild.render.smoke_config import expected_on_host
from envbuild.render.templates import load_templates
from envbuild.suite.config import Choices, Expected
from envbuild.suite.driver import PTX
from envbuild.suite.report import Report
from envbuild.suite.runner import Run
from envbuild.suite.views import junit
from tests.support.running import FIXTURES, ROOT, result, shell
from tests.support.wheels import CUDNN, install_cudnn


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("the stand-in driver needs a C compiler")
    folder = tmp_path_factory.mktemp("driver")
    shell("cc", "-shared", "-fPIC", FIXTURES / "libcuda.c", "-o", folder / "libcuda.so.1")
    return folder


@pytest.fixture
def report(libcuda, tmp_path, monkeypatch, matrix):
    def run(variables=(), **config):
        for name, value in {"LD_LIBRARY_PATH": libcuda, "PYTHONPATH": ROOT, **dict(variables)}.items():
            monkeypatch.setenv(name, str(value))
        usual = {"framework": "tests.support.faulty", "device": "gpu", "timeout": 60, "only": ["right"]}
        given = {**expected_on_host([], matrix).as_json(), **usual, **config}
        made = Run(Expected.from_json(given), Choices.from_json(given), tmp_path, lambda step: None).report()
        return made.as_json()

    return run


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


def test_a_healthy_run(report):
    made = report({"FAKE_GPUS": 2})
    assert (made["verdict"], made["gpu_validated"], made["driver"]["cuda"]) == ("ok", True, "12.4")
    assert made["gpus"][1] == {"index": 1, "name": "Stand-in GPU", "capability": "8.0", "memory_mib": 40960}
    assert [step["name"] for step in made["steps"]] == ["driver", "driver-kernel", "driver-kernel", "device", "right"]


@pytest.mark.parametrize(
    ("call", "code", "verdict", "cause"),
    [
        ("cuInit", 35, "fail", "driver-too-old"),
        ("cuInit", 100, "unknown", "no-gpu-access"),
        ("cuModuleLoadData", 209, "fail", "arch-too-new"),
        ("cuModuleLoadData", 222, "fail", "driver-too-old"),
        ("cuInit", 802, "fail", "driver-broken"),
        ("cuInit", 803, "fail", "driver-broken"),
        ("cuInit", 804, "fail", "driver-too-old"),
        ("cuCtxSynchronize", 719, "fail", "driver-broken"),
    ],
)
def test_driver_errors(report, call, code, verdict, cause):
    made = report({"FAKE_FAILS": call, "FAKE_CODE": code})
    assert (made["verdict"], causes(made), made["gpu_validated"]) == (verdict, [cause], False)
    assert f"error {code}" in made["findings"][0]["message"]
    assert made["findings"][0]["fix"]


def test_the_driver_kernel_is_checked(report):
    assert causes(report({"FAKE_WRONG": 1})) == ["driver-broken"]
    assert causes(report({"FAKE_GPUS": 0})) == ["no-gpu-access"]


def test_each_fault_is_caught_and_costs_one_kernel(report):
    made = report(only=[], timeout=8, archs="90")
    outcome = {step["name"]: step.get("cause", step["status"]) for step in made["steps"] if step["layer"] == "kernel"}
    assert outcome == {
        "wrong": "wrong-result", "close": "pass", "nan": "wrong-result", "fallback": "cpu-fallback", "crash": "crash",
        "hang": "hang", "no-image": "arch-too-old", "right": "pass", "skipped": "skip", "bfloat16": "pass",
        "all-reduce": "pass",
    }  # fmt: skip
    suite = ElementTree.fromstring(junit([Report.from_json(made)]))[0]
    assert (suite.get("failures"), suite.get("skipped")) == ("7", "1")


@pytest.mark.parametrize(("sm", "verdict", "cause"), [(86, "warn", "other-gpu"), (90, "fail", "arch-too-new")])
def test_another_gpu_than_the_image_was_made_for(report, sm, verdict, cause):
    made = report({"FAKE_SM": sm}, gpus=[{"name": "A100", "capability": "8.0"}], archs="80")
    assert (made["verdict"], causes(made), made["gpu_validated"]) == (verdict, [cause], False)


def test_the_cpu_validates_no_gpu_and_nothing_run_is_not_ok(report):
    made = report(device="cpu")
    assert (causes(made), made["gpu_validated"]) == (["no-gpu-validated"], False)
    assert report(only=["skipped"])["verdict"] == "unknown"


def test_own_checks(report):
    made = report(checks={"good.py": "print('x' * 200000)", "bad.py": "raise SystemExit('CUDA out of memory')"})
    assert [step["status"] for step in made["steps"][-2:]] == ["pass", "fail"]
    assert causes(made) == ["out-of-memory"]


def test_the_host_needs_neither_docker_nor_uv(tmp_path):
    for name in ("docker", "uv"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    made = result(
        "smoke", "--host", "--junit", tmp_path / "r.xml", env={"PYTHONPATH": tmp_path, "CUDA_VISIBLE_DEVICES": "-1"}
    )
    assert (made["exit"], made["causes"]) == (3, ["no-gpu-access"])
    assert ElementTree.parse(tmp_path / "r.xml").find(".//error").get("type") == "no-gpu-access"


def test_what_is_copied_into_folders_is_python_3_7():
    copied = {name: text for name, text in load_templates().copied.items() if name.endswith(".py")}
    assert len(copied) > 15
    for name, text in copied.items():
        ast.parse(text, name, feature_version=(3, 7))


@pytest.mark.index
@pytest.mark.parametrize("package", ["nvidia-cuda-nvcc-cu12", "nvidia-cuda-nvcc"])
def test_our_ptx_assembles_for_the_oldest_and_newest_architectures(package, tmp_path):
    shell(
        find_uv_bin(),
        "pip",
        "install",
        "--system-certs",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        tmp_path,
        package,
    )
    (ptxas,) = Path(tmp_path).glob("nvidia/*/bin/ptxas")
    (tmp_path / "fill.ptx").write_text(PTX)
    listed = shell(ptxas, "--help").partition("Allowed values for this option:  'compute_")[2].partition("Default")[0]
    known = sorted(
        {int(word[3:]) for word in listed.replace("'", " ").split() if word[:3] == "sm_" and word[3:].isdigit()}
    )
    for arch in (known[0], known[-1]):
        shell(ptxas, f"-arch=sm_{arch}", tmp_path / "fill.ptx", "-o", tmp_path / f"{arch}.cubin")
        assert b".text.fill" in (tmp_path / f"{arch}.cubin").read_bytes()


@pytest.mark.parametrize(("sm", "status"), [(75, "skip"), (80, "pass")])
def test_a_kernel_is_skipped_below_the_matrixs_floor(report, sm, status):
    assert report({"FAKE_SM": sm}, only=["bfloat16"])["steps"][-1]["status"] == status


def test_a_home_that_cannot_be_written_is_replaced(report):
    made = report({"HOME": "/nowhere"}, checks={"a.py": "import os; os.mkdir(os.path.expanduser('~/.triton'))"})
    assert made["steps"][-1]["status"] == "pass"
    assert not Path("/nowhere").exists()


def test_a_persons_checks_alone_validate_no_gpu(report):
    made = report(only=["none"], checks={"a.py": ""})
    assert (made["verdict"], made["gpu_validated"]) == ("ok", False)


def test_an_incomplete_cudnn_leads_a_wrong_result_and_validates_nothing(report, tmp_path, monkeypatch):
    install_cudnn(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert report()["gpu_validated"]
    (tmp_path / "site" / CUDNN / "libcudnn_engines_precompiled.so.9").unlink()
    assert causes(report(only=["wrong", "nan"])) == ["missing-library", "wrong-result"]
    made = report()
    assert (causes(made), made["gpu_validated"]) == (["missing-library"], False)


def test_mig_instances_are_not_asked_to_reduce_together(report):
    made = report({"FAKE_GPUS": 2, "FAKE_NAME": "Stand-in GPU MIG 1g.5gb"}, only=["right", "all-reduce"])
    assert (made["verdict"], made["steps"][-1]["status"]) == ("ok", "skip")


def test_users_who_are_all_called_dev_get_caches_of_their_own(report):
    check = "import getpass, os; assert str(os.getuid()) in getpass.getuser()"
    assert report({"USER": "dev", "LOGNAME": ""}, checks={"who.py": check})["verdict"] == "ok"


def test_a_device_that_is_closed_to_this_user_is_named(libcuda, tmp_path):
    (tmp_path / "nvidiactl").touch(0o060)
    program = """
import ctypes, os
from envbuild.suite import driver
os.chdir(os.environ["PLACE"]), os.chmod(".", 0o755), ctypes.CDLL("libcuda.so.1")
driver.CONTROL_DEVICE = "nvidiactl"
if not os.getuid():  # root may open anything
    os.setgroups([]), os.setgid(65534), os.setuid(65534)
try:
    driver.Driver()
except driver.DriverError as error:
    print(error.finding.fix)
"""
    variables = {"LD_LIBRARY_PATH": libcuda, "FAKE_FAILS": "cuInit", "FAKE_CODE": "999", "PLACE": tmp_path}
    said = shell(sys.executable, "-c", program, env=variables, cwd=ROOT)
    assert f"--group-add {(tmp_path / 'nvidiactl').stat().st_gid}" in said
