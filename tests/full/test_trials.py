"""Trials in the oldest and the newest releases that the matrix builds, and a LoRA fine-tune of a model from the hub."""

import os
import platform
import shutil
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.confinement import contents
from tests.support.projects import write
from tests.support.running import PINNED_BASE, ROOT, result, run, shell, summarised
from tests.support.trials import require_steps, trial
from tools.pythons import find_python

pytestmark = pytest.mark.full
TORCH, JAX = ["with_torch.py plain"], ["with_jax.py jit", "with_jax.py pmap", "with_jax.py eager"]
TENSORFLOW_1 = [f"with_tensorflow.py {way}" for way in ("session", "fit", "batches")]
TENSORFLOW_2 = [*TENSORFLOW_1, "with_tensorflow.py eager", "with_tensorflow.py function"]
KERAS = ["with_tensorflow.py keras"]
RELEASES = [
    ("3.7", "torch==1.4.0 tensorflow==1.15.0 keras==2.2.4 protobuf<3.21", TORCH + TENSORFLOW_1 + KERAS),
    ("3.8", "tensorflow==2.4.4 protobuf<3.21", TENSORFLOW_2),
    ("3.10", "tensorflow==2.13.1", TENSORFLOW_2 + KERAS),
    ("3.10", "jax==0.4.23 jaxlib==0.4.23 optax==0.1.8 chex<0.1.86 numpy<2 scipy<1.12", JAX),
    ("3.13", "jax optax tensorflow numpy<2.6", JAX + TENSORFLOW_2),
    ("3.13", "torch", TORCH),
]
LORA = """
import peft, transformers as t
name = "distilbert/distilgpt2"
tokenizer, model = t.AutoTokenizer.from_pretrained(name), t.AutoModelForCausalLM.from_pretrained(name)
model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True))
tokens = tokenizer("A trial stops after three steps.")["input_ids"]
options = t.TrainingArguments("out", max_steps=10**6, save_steps=1, report_to="tensorboard")
t.Trainer(model, options, train_dataset=[{"input_ids": tokens, "labels": tokens}] * 8).train()
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the old releases have no wheels for Arm")
@pytest.mark.parametrize(("python", "packages", "scripts"), RELEASES, ids=[row[1].split()[0] for row in RELEASES])
def test_a_release(python, packages, scripts, tmp_path):
    uv = [find_uv_bin(), "--system-certs"]
    shell(*uv, "venv", "--python", find_python(python, ROOT / ".scratch"), tmp_path / "venv")
    shell(*uv, "pip", "install", "--python", tmp_path / "venv", *packages.split())
    for script in scripts:
        tried = trial("python", *script.split(), python=tmp_path / "venv/bin/python")
        require_steps(tried, steps=2 if script in JAX else 3)
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.engine
def test_a_lora_fine_tune_is_mended_and_passes_in_a_venv_and_in_an_image(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "models"))
    write({"train.py": LORA, "requirements.txt": "torch\ntransformers\npeft\n", "out/checkpoint-1/mine": "kept"})
    base = os.environ.get("ENVBUILD_TEST_BASE", PINNED_BASE)
    request = ["--gpu", "a100", "--driver", "580", "--python", "3.11", "--pypi-only", "--base-image", base]
    done = run("make", *request, "--as-of", "today", "--mend", "--json", "--", "python", "train.py")
    made = summarised(done.stdout, done.returncode, done.stderr)
    assert made["verdict"] == "ok", made["text"]
    assert "\ntensorboard==" in Path("gpu-env/requirements.lock").read_text()
    assert list(tmp_path.glob("models/hub/models--distilbert--distilgpt2"))

    assert result("install", "--venv", tmp_path / "venv", "--no-check", "--no-audit")["exit"] == 0
    assert result("build", "--apt-mirror", "base", "--network", "host", "--no-audit")["exit"] == 0
    before = contents(".")
    for where in (["--venv", tmp_path / "venv"], []):
        smoked = result("smoke", "--device", "cpu", "--only", "first-steps", *where)
        assert smoked["causes"] == ["no-gpu-validated"], smoked["text"]
        assert smoked["training"]["steps"] == 3
    assert contents(".") == before
    shutil.rmtree(tmp_path / "venv")
    shell("docker", "rmi", made["image"])
