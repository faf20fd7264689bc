"""A real fine-tuning through `envbuild run` and from `envbuild install`, on the CPU. It downloads a small model."""

import os
import re
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.projects import write
from tests.support.running import PINNED_BASE, ROOT, result, run, shell
from tests.support.training import make_small

pytestmark = [pytest.mark.full, pytest.mark.engine]
FINE_TUNE = """
import transformers as t
name = "sentence-transformers/all-MiniLM-L6-v2"
t.set_seed(0)
tokenizer = t.AutoTokenizer.from_pretrained(name)
model = t.AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)
texts = ["an awful film", "a lovely film", "dull and long", "bright and funny"]
rows = [{**tokenizer(text, padding="max_length", max_length=8), "labels": i % 2} for i, text in enumerate(texts)]
options = t.TrainingArguments("out", max_steps=12, learning_rate=3e-4, logging_steps=1, report_to=[], disable_tqdm=True)
trainer = t.Trainer(model, options, train_dataset=rows)
trainer.train()
losses = [row["loss"] for row in trainer.state.log_history if "loss" in row]
print("losses", losses[0], losses[-1])
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The small image, with the packages of ENVBUILD_TEST_PYTHON and transformers mounted over its stand-in torch."""
    path = tmp_path_factory.mktemp("fine-tuning")
    index, image = make_small(path)
    assert result("build", "--apt-mirror", "base", cwd=path)["exit"] == 0
    index.close()
    shell(f"docker save {image} | podman load", shell=True)
    python = os.environ["ENVBUILD_TEST_PYTHON"]
    shell(find_uv_bin(), "pip", "install", "--system-certs", "--python", python, "transformers", "accelerate")
    (path / "fine_tune.py").write_text(FINE_TUNE)
    yield path, shell(python, "-c", "import site; print(site.getsitepackages()[0])").strip()
    for engine in ("docker", "podman"):
        shell(engine, "rmi", image)


@pytest.mark.framework
def test_it_learns_in_docker_and_then_in_podman_with_no_download(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project[0])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = ["--gpus", "none", "--mount", f"{project[1]}:/real:ro", "--env", "PYTHONPATH=/real"]
    for engine, variables in (("docker", {}), ("podman", {"HF_HUB_OFFLINE": "1"})):
        done = run("run", "--on", engine, *options, "--", "python", "fine_tune.py", env=variables)
        assert done.returncode == 0, done.stderr
        first, last = map(float, re.search(r"losses (\S+) (\S+)", done.stdout).groups())
        assert last < first * 0.9
        assert Path("out/checkpoint-12/model.safetensors").exists()
        shell("rm", "-r", "out")


def test_it_learns_from_install_for_a_user_who_is_not_root():
    """With real wheels. The user gets a copy of envbuild on Debian's Python, since this one may lie in root's home."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        home, uv = Path(scratch), [find_uv_bin(), "--system-certs"]
        shell(*uv, "venv", "--python", "/usr/bin/python3", home / "tool")
        shell(*uv, "pip", "install", "--link-mode", "copy", "--python", home / "tool", ROOT)
        write(
            {"fine_tune.py": FINE_TUNE, "requirements.txt": "torch==1.13.1\ntransformers\naccelerate\n"}, home / "work"
        )
        shell("chown", "-R", "4242:4242", home)
        user = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", "env", "-u", "XDG_DATA_HOME"]
        envbuild = [*user, f"HOME={home}", "USER=someone", "PATH=/usr/bin:/bin", home / "tool/bin/envbuild"]
        request = ["--gpu", "a100", "-r", "requirements.txt", "--as-of", "2023-12-01", "--python", "3.10"]
        shell(*envbuild, "make", *request, "--base-image", PINNED_BASE, cwd=home / "work")
        assert "ok: installed" in shell(*envbuild, "install", "--venv", ".venv", cwd=home / "work")
        printed = shell(*envbuild, "run", "--venv", ".venv", "--", "python", "fine_tune.py", cwd=home / "work")
        first, last = map(float, re.search(r"losses (\S+) (\S+)", printed).groups())
        assert last < first * 0.9
        assert (home / "work/out").stat().st_uid == 4242
