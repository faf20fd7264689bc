"""What `smoke -- COMMAND` says of each ending. torch is a stand-in here, and so is the driver."""

import sys

import pytest

from envbuild.suite.report import Report
from envbuild.workflows.smoke_training import complete_report
from tests.support.confinement import needs_confinement
from tests.support.projects import write
from tests.support.running import FIXTURES, run, shell, summarised
from tests.support.trials import STAND_IN_STEPS

pytestmark = needs_confinement


def smoke(script, *options, device="cpu", command=(sys.executable, "src/train.py"), env=None):
    write({"src/torch.py": (FIXTURES / "stepping_torch.py").read_text(), "src/train.py": STAND_IN_STEPS + script})
    done = run("smoke", "--host", "--device", device, "--json", *options, "--", *command, env=env)
    return summarised(done.stdout, done.returncode, done.stderr)


@pytest.fixture
def driver(tmp_path):
    shell("cc", "-shared", "-fPIC", FIXTURES / "libcuda.c", "-o", tmp_path / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": tmp_path}


def test_steps_on_the_cpu_stay_a_warning():
    smoked = smoke("while True: step()", "--steps", "5")
    assert (smoked["verdict"], smoked["causes"]) == ("warn", ["no-gpu-validated"])
    assert (smoked["training"]["steps"], smoked["training"]["device"]) == (5, "cpu")
    assert smoked["training"] == smoked["targets"][0]["training"]


def test_steps_on_a_gpu_are_ok_with_the_cards_memory_and_on_the_cpu_beside_it_they_fail(driver):
    on_gpu = "import types\nweight.device.type = 'cuda'\n"
    on_gpu += "torch.cuda = types.SimpleNamespace(max_memory_reserved=lambda device: 3 << 30)\n"
    smoked = smoke(f"{on_gpu}while True: step()", device="gpu", env=driver)
    assert smoked["verdict"] == "ok"
    assert "3 steps on the GPU" in smoked["stderr"]
    assert "peak memory 3.0 of 40.0 GiB" in smoked["stderr"]
    smoked = smoke("while True: step()", device="gpu", env=driver)
    assert (smoked["exit"], smoked["causes"]) == (1, ["cpu-fallback"])


def test_out_of_memory_gets_the_floor_of_the_model_that_was_seen(driver):
    script = "torch.Weight.numel = lambda self: 7 * 10**9\nclass AdamW(torch.Optimizer): pass\nAdamW([weight])\n"
    script += "import types\ntorch.nn = types.SimpleNamespace(Parameter=torch.Weight)\n"
    smoked = smoke(
        f"{script}raise RuntimeError('CUDA out of memory. Tried to allocate 2 GiB')", device="gpu", env=driver
    )
    assert smoked["causes"][0] == "out-of-memory"
    assert "envbuild fit --params 7000000000 --precision fp32 --optimizer adamw" in smoked["text"]
    assert "need 104.31 GiB before any activations, and the GPU has 40 GB" in smoked["text"]


@pytest.mark.parametrize(
    ("script", "status", "cause", "said"),
    [
        ("print('only loading')", 3, "no-training-step", "> only loading"),
        ("step()\n1 / 0", 1, "training-failed", "after step 1: src/train.py:6 raised ZeroDivisionError"),
        ("open('data/train.bin')", 1, "missing-data", "not a fault of the environment"),
        ("raise OSError('data/x.csv not found.')", 1, "missing-data", "data/x.csv not found"),
        ("import lion_pytorch", 1, "undeclared-import", "--mend"),
        ("del torch.stack\nwhile True: step()", 3, "no-training-step", "could not watch"),
        ("import os; os.abort()", 1, "training-failed", "status 134"),
        ("raise OSError('libcudnn.so.8: cannot open shared object file: No such file')", 1, "missing-library", "cudnn"),
        ("import urllib.request as u; u.urlopen('http://127.0.0.1:1')", 3, "no-training-step", "could not download"),
    ],
)
def test_an_ending(script, status, cause, said):
    smoked = smoke(script)
    assert (smoked["exit"], smoked["causes"][0]) == (status, cause)
    assert said in smoked["text"]


def test_a_bare_assertion_of_a_gpu_is_not_a_failure_on_the_cpu():
    smoked = smoke("torch.cuda = None\nassert torch.cuda and torch.cuda.is_available()")
    assert smoked["causes"] == ["nothing-ran", "training-unproven"]


def test_a_hang_says_where():
    smoked = smoke("import time\ndef waiting(): time.sleep(600)\nstep()\nwaiting()", "--timeout", "0.6")
    assert (smoked["verdict"], smoked["causes"][0]) == ("unknown", "hang")
    assert "in waiting" in smoked["text"]


def test_a_command_that_is_not_there_and_one_that_shuts_the_watcher_out():
    assert "was not found" in smoke("", command=["trian"])["text"]
    assert "could be watched" in smoke("", command=["python", "-I", "-c", "pass"])["text"]


def test_a_token_that_the_program_prints_reaches_no_report():
    smoked = smoke("import os\nraise ValueError(os.environ['HF_TOKEN'])", env={"HF_TOKEN": "correct-horse-battery"})
    assert "ValueError: $HF_TOKEN" in smoked["text"]
    assert "correct-horse" not in str(smoked)


def test_an_image_that_knows_nothing_of_trials_is_not_ok(matrix):
    report = complete_report(Report((), "gpu", gpu_validated=True), None, matrix)
    assert (report.verdict, report.gpu_validated) == ("unknown", False)


def test_a_command_without_its_dashes_is_refused():
    done = run("smoke", "python", "train.py")
    assert done.returncode == 2
    assert "envbuild smoke -- python train.py" in done.stderr
