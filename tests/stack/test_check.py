import shlex

import pytest

from envbuild import api
from tests.support.running import result, run

CASES = [
    # GPU, framework, options, verdict, cause
    ("4090", "torch==2.5.1", {}, "ok", None),
    ("a100", "torch==1.12.1", {}, "fail", "arch-too-new"),
    ("a100", "torch==1.12.1+cu113", {}, "ok", None),
    ("t4", "torch==1.10.2", {}, "ok", None),
    ("5090", "torch==2.6", {"driver": "590"}, "fail", "arch-too-new"),
    ("v100", "torch==2.11", {"cuda": "12.8"}, "fail", "arch-too-old"),
    ("k80", "torch==2.4.1+cu118", {}, "fail", "arch-too-old"),  # torch has sm_37, and its cuDNN 9 does not
    ("a100", "torch==1.5.1", {}, "fail", "arch-too-new"),  # PTX does not save CUDA 10
    ("4090", "torch==1.13.1", {}, "warn", "library-fails"),
    ("b300", "torch==2.9.0", {}, "warn", "library-fails"),
    ("a100", "torch==2.7", {"driver": "525.60.13"}, "ok", None),
    ("a100", "torch==2.7", {"driver": "520"}, "fail", "driver-too-old"),
    ("p100", "torch==1.6", {"driver": "418.87"}, "fail", "driver-too-old"),
    ("v100", "torch==2.8", {"driver": "590.48.01"}, "fail", "driver-too-new"),
    ("5090", "torch==2.8", {"driver": "550"}, "fail", "driver-too-old"),
    ("h200", "torch==2.5", {"driver": "535"}, "warn", "driver-too-old"),
    ("t4", "torch==2.5.1", {"python": "3.8"}, "fail", "python-mismatch"),
    ("t4", "torch==2.5.1+cpu", {}, "fail", "cpu-build"),
    ("gh200", "torch==2.8", {}, "fail", "cpu-build"),
    ("gh200", "torch==2.11", {}, "ok", None),
    ("1080", "torch==2.2", {"os": "windows"}, "fail", "cpu-build"),
    ("1080", "torch==2.2", {"os": "windows", "cuda": "cu121"}, "ok", None),
    ("t4", "torch==9.9", {}, "unknown", "unknown-release"),
    ("t4", "torch==2.5.1", {"cuda": "11.6"}, "fail", "no-wheel"),
    ("t4", "torch==2.7.1+cu124", {"os": "windows"}, "fail", "no-wheel"),
    ("gh200", "torch==2.3.1+cu121", {}, "fail", "no-wheel"),
    ("t4", "torch==2.16", {"cuda": "13.4"}, "unknown", "unknown-build"),  # only its default build is known
    ("gh200", "torch==2.13+cu129", {}, "unknown", "unknown-build"),  # the sources do not say
    ("h20", "torch==2.3.1", {}, "warn", "library-fails"),
    ("h20", "torch==2.5.1", {}, "ok", None),
    ("h100", "torch==2.3.1", {}, "ok", None),  # of the same capability as the H20
    ("1660 super", "torch==1.10.0+cu113", {}, "warn", "library-fails"),
    ("1660 super", "torch==1.10.0", {}, "ok", None),
    ("2060", "torch==1.10.0+cu113", {}, "ok", None),
    ("b300", "torch==2.9.1+cu130", {}, "warn", "library-fails"),
    ("b300", "torch==2.10.0+cu130", {}, "ok", None),
    ("5090", "torch==2.9.1+cu130", {}, "ok", None),
    ("3090", "tensorflow-gpu==2.2", {"cuda": "10.1", "cudnn": "7.6", "driver": "455.23.04"}, "fail", "arch-too-new"),
    ("940mx", "tf==2.2", {}, "warn", "ptx-only"),
    ("940mx", "tf==2.3", {}, "fail", "arch-too-new"),
    ("3090", "tf==2.4", {"cuda": "11.2"}, "fail", "cuda-mismatch"),
    ("3090", "tf==2.10", {"cuda": "11.8", "cudnn": "8.6"}, "ok", None),
    ("3090", "tf==2.10", {"cudnn": "8.0.5"}, "fail", "cudnn-mismatch"),
    ("3090", "tf==2.10", {"os": "windows"}, "ok", None),
    ("3090", "tf==2.11", {"os": "windows"}, "fail", "cpu-build"),
    ("h100", "tf==2.15", {"driver": "535"}, "warn", "ptx-only"),
    ("h100", "tf==2.15", {"driver": "525"}, "fail", "driver-too-old"),  # enough for machine code, not for PTX
    ("5090", "tf==2.20", {}, "fail", "arch-too-new"),
    ("v100", "jax", {}, "fail", "arch-too-old"),
    ("v100", "jax", {"cudnn": "9.10"}, "ok", None),
    ("a100", "jax==0.4.23", {}, "fail", "cudnn-mismatch"),
    ("a100", "jax==0.4.25", {"cuda": "11.8"}, "ok", None),
    ("a100", "jax[cuda13]", {"driver": "550"}, "fail", "driver-too-old"),
    ("5090", "jax==0.4.30", {}, "fail", "arch-too-new"),
    ("5090", "jax==0.6.2", {"cuda": "12.6"}, "fail", "arch-too-new"),
    ("a100", "torch==2.16", {"driver": "535", "forward_compat": True}, "ok", None),
    ("4090", "torch==2.16", {"driver": "535", "forward_compat": True}, "fail", "driver-too-old"),
]


@pytest.mark.parametrize(("gpu", "framework", "options", "verdict", "cause"), CASES)
def test_verdicts_and_that_every_alternative_runs(gpu, framework, options, verdict, cause):
    answer = api.check(gpu, framework, **options)
    assert (answer["verdict"], next((finding["cause"] for finding in answer["findings"]), None)) == (verdict, cause)
    for choice in answer.get("alternatives", []):
        assert choice["command"] in answer["findings"][0]["fix"]
        assert result("check", *shlex.split(choice["command"])[2:])["verdict"] in ("ok", "warn"), choice


def test_a_refusal_offers_the_variant_the_version_and_the_driver():
    commands = [choice["command"] for choice in api.check("a100", "torch==1.12.1")["alternatives"]]
    assert [command.split()[-1] for command in commands] == ["torch==1.12.1+cu116", "torch==1.13.1"]
    assert "Move to driver 580.65.06" in api.check("a100", "torch==2.16", driver="535")["findings"][0]["fix"]


def test_forward_compatibility_is_offered_only_for_data_centre_gpus():
    assert "--forward-compat" in api.check("a100", "torch==2.16", driver="535")["findings"][0]["fix"]
    assert "--forward-compat" not in api.check("3090", "torch==2.16", driver="535")["findings"][0]["fix"]


def test_forward_compatibility_names_its_branches():
    options = ("check", "--gpu", "a100", "--framework", "torch==2.16", "--forward-compat", "--driver")
    served = run(*options, "535").stdout
    assert "535 or later" not in served
    assert "branches: 535, 570. Any other driver must be 580.65.06" in served
    assert "branches: 535, 550, 570, 575." in run(*options, "550").stdout  # an older package serves
    (refusal,) = result(*options, "560")["findings"]
    assert "Move to driver 580.65.06" in refusal["fix"]
    assert "serves driver 560" in refusal["fix"]


def test_an_unusable_row_fails_a_check(tmp_path):
    (tmp_path / "frameworks").mkdir()
    (tmp_path / "frameworks/torch.toml").write_text('[[unusable]]\nversions = "==2.5.1"\nreason = "it leaks"\n')
    answer = result("check", "--gpu", "t4", "--framework", "torch==2.5.1", env={"ENVBUILD_MATRIX": tmp_path})
    assert (answer["verdict"], answer["causes"]) == ("fail", ["unusable-release"])
    assert answer["alternatives"][0]["release"] != "2.5.1"


def test_it_says_that_plain_jax_has_no_gpu():
    assert "A plain `pip install jax`" in api.check("a100", "jax")["plan"]["notes"][0]
    assert api.check("a100", "jax[cuda12]")["plan"]["notes"] == []


def test_a_cuda_is_advised_only_where_it_would_run():
    assert "Install CUDA 10.1" in api.check("t4", "tf==2.3", cuda="11.1")["findings"][0]["fix"]
    assert "Install CUDA" not in str(api.check("3090", "tf==2.3", cuda="11.1")["findings"])


def test_another_python_is_named():
    choice = api.check("t4", "torch==1.13.1", python="3.13")["alternatives"][0]
    assert "on Python 3.10" in choice["why"]
    assert choice["command"].endswith("--python 3.10")


def test_windows_gets_a_pip_command():
    (choice, *_) = api.check("gtx1080", "torch==1.11", os="windows")["alternatives"]
    assert choice["pip"].startswith('pip install "torch==1.11.0+cu115"')
    assert choice["pip"].endswith("/whl/cu115")


def test_the_plan():
    plan = api.check("a100", "torch==1.12.1")["plan"]
    expected = {
        "framework": "torch",
        "version": "1.12.1",
        "cuda": "10.2",
        "cudnn": "7.6.5",
        "python": "3.10",
        "min_driver": "440.33",
    }
    assert {key: plan[key] for key in expected} == expected


@pytest.mark.parametrize(
    "options",
    [{"framework": "mxnet"}, {"framework": "torch==>2"}, {"driver": "12.4"}, {"cuda": "new"}, {"python": "three"},
     {"framework": "torch==2.1.0+cu118", "cuda": "12.1"}, {"gpu": ["a100", "gh200"]}, {"gpu": []}, {"drivr": "535"}],
)  # fmt: skip
def test_bad_input(options):
    with pytest.raises(api.BadInput):
        api.check(**{"gpu": "a100", "framework": "torch", **options})


@pytest.mark.parametrize(
    ("framework", "options", "verdict", "cause"),
    [
        ("jax[cpu]", {}, "fail", "cpu-build"),
        ("tensorflow-cpu==2.18", {}, "fail", "cpu-build"),
        ("torch==2.5.1+rocm6.2", {}, "unknown", "not-covered"),
        ("tensorflow==2.18", {"cuda": "12.7"}, "unknown", "unknown-cuda"),
        ("tensorflow==2.16.1", {}, "warn", "missing-library"),
        ("tensorflow==2.16.1", {"cuda": "12.3"}, "ok", None),
    ],
)
def test_it_judges_what_was_asked_and_no_near_thing(framework, options, verdict, cause):
    answer = api.check("t4", framework, **options)
    assert (answer["verdict"], next((f["cause"] for f in answer["findings"]), None)) == (verdict, cause)


def test_a_pip_command_names_only_what_the_framework_brings():
    assert "xformers" not in str(api.check("v100", "torch")["alternatives"])


def test_the_way_out_for_a_gpu_that_is_too_new_is_not_an_older_release():
    assert api.check("5090", "tf==2.17")["alternatives"][0]["release"] > "2.20"


def test_tritons_ptxas_is_judged_on_arm_where_only_the_other_wheel_was_read():
    assert api.check("gb10", "torch==2.8.0+cu129")["verdict"] == "warn"
