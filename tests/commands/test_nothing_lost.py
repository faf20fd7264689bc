"""Other people's files, kills, full disks, and runs at once."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envbuild.folder import moving
from envbuild.folder import store as folders
from tests.support.making import HEADLINE, contents, make
from tests.support.running import PINNED_BASE, needs_git, result, run, shell


def test_nothing_of_a_persons_is_overwritten_without_force(small):
    Path("gpu-env").mkdir()
    Path("gpu-env/Makefile").write_text("mine")
    assert make(*HEADLINE)["exit"] == 2
    assert contents() == {"Makefile": b"mine"}
    assert make(*HEADLINE, "--force")["exit"] == 0
    config = Path("gpu-env/envbuild.toml")
    config.write_text(config.read_text() + "python = 3.11  # my reason\n")
    assert make()["plan"]["python"] == "3.11"
    assert "my reason" in config.read_text()
    assert make("--driver", "590")["exit"] == 2
    Path("gpu-env/Dockerfile").write_text("mine")
    assert "Dockerfile" in make()["text"]
    assert Path("gpu-env/Dockerfile").read_text() == "mine"


def test_a_lock_cannot_name_files_outside_its_folder(small):
    make(*HEADLINE)
    lock = Path("gpu-env/envbuild.lock")
    lock.write_text(lock.read_text() + '"../precious" = "sha256:0"\n')
    assert "damaged" in make()["text"]


def test_runs_at_once_leave_one_whole_folder(small):
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda gpu: make("--gpu", gpu, *HEADLINE[2:]), ["t4", "a100", "h100"]))
    assert [one["exit"] for one in made] == [0, 0, 0]
    assert make("--locked")["exit"] == 0


@pytest.mark.parametrize("exists", [True, False])
def test_a_full_disk_leaves_the_old_folder(small, exists):
    """The kernel refuses to grow a file, as a full disk does, from the moment that uv has done its own writing."""
    make(*HEADLINE, "--out", "gpu-env" if exists else "elsewhere")
    before = contents(".")
    assert "cannot be written" in _make_then(f"resource.setrlimit({resource.RLIMIT_FSIZE}, (2000, 2000))").stdout
    assert contents(".") == before
    assert Path("gpu-env").exists() is exists


def _make_then(action, event="open", detail="staging"):
    """Run `make` for another GPU, and act at the first audit event of a kind."""
    script = (
        "import os, resource, signal, sys\nfrom envbuild.cli import main\nseen = []\n"
        f"def hook(event, arguments):\n if event == {event!r} and {detail!r} in str(arguments) and not seen:\n"
        f"  seen.append(1); {action}\nsys.addaudithook(hook)\nmain()"
    )
    command = [sys.executable, "-Bc", script, "make", "--json", "--gpu", "t4", *HEADLINE[2:]]
    return subprocess.run(command, capture_output=True, text=True, start_new_session=True)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(("event", "detail"), [("open", "Makefile', 'w"), ("os.rename", "staging")])
def test_a_kill_before_the_change_is_committed_leaves_what_was_there(small, exists, event, detail):
    make(*HEADLINE, "--out", "gpu-env" if exists else "elsewhere")
    before = contents()
    assert _make_then("os.killpg(0, signal.SIGKILL)", event, detail).returncode == -signal.SIGKILL
    assert {name: data for name, data in contents().items() if folders.STAGING not in name} == before
    assert make(*HEADLINE, "--python", "3.11")["exit"] == 0
    assert not list(small.rglob(folders.STAGING))


def test_a_kill_once_the_files_are_moving_leaves_the_new_folder(small):
    make("--gpu", "t4", *HEADLINE[2:], "--out", "meant")
    make(*HEADLINE)
    kill = "import subprocess; subprocess.Popen.wait = lambda _: os.killpg(0, signal.SIGKILL)"
    assert _make_then(kill, "subprocess.Popen", "moving.py").returncode == -signal.SIGKILL
    for _ in range(600):  # no envbuild command runs meanwhile
        time.sleep(0.05 * Path("gpu-env", moving.COMMITTED).exists())
    assert contents() == contents("meant")


def test_a_change_that_a_power_cut_left_half_done_stops_the_makefile_and_is_finished_by_envbuild(small):
    make("--gpu", "t4", *HEADLINE[2:], "--out", "meant")
    make(*HEADLINE)
    shutil.copytree("meant", Path("gpu-env", moving.COMMITTED))
    Path("gpu-env", moving.COMMITTED, "Dockerfile").replace("gpu-env/Dockerfile")
    assert "cut short" in subprocess.run(["make", "-C", "gpu-env", "build"], capture_output=True, text=True).stderr
    assert make("--locked")["exit"] == 0
    assert contents() == contents("meant")


def test_several_environments_change_together_or_not_at_all(small):
    def ask_for(*gpus, more=""):
        text = f'pypi_only = true\nbase_image = "{PINNED_BASE}"\nframework = "torch"\n'
        text += f"{more}\n[matrix]\ngpu = {list(gpus)}\n"
        Path("gpu-env/envbuild.toml").write_text(text)
        return contents(), make()

    Path("gpu-env").mkdir()
    ask_for("v100", "h100")
    before, made = ask_for("v100", "h100", more='driver = "470"')  # too old for an H100
    assert made["exit"] == 1
    assert contents() == before
    Path("gpu-env/torch-h100/notes.txt").write_text("mine")
    Path("gpu-env/torch-v100/Dockerfile").write_text("mine")
    before, made = ask_for("t4")
    assert "torch-v100/Dockerfile" in made["text"]
    assert contents() == before
    assert make("--force")["exit"] == 0
    assert not Path("gpu-env/torch-v100").exists()
    assert list(contents("gpu-env/torch-h100")) == ["notes.txt"]


@pytest.mark.parametrize(
    "command", [("matrix", "--gpu", "t4", "--html"), ("smoke", "--host", "--only", "none", "--junit")]
)
def test_a_report_replaces_only_an_earlier_one(tmp_path, command):
    file, link = tmp_path / "report", tmp_path / "link"
    file.write_text("my notes on envbuild")
    link.symlink_to(file)
    assert result(*command, link)["exit"] == 2
    assert file.read_text() == "my notes on envbuild"
    assert 2 not in (result(*command, link, "--force")["exit"], result(*command, link)["exit"])
    assert link.is_symlink()
    assert file.read_text().startswith("<")
    assert "\n<" in run(*command, "/dev/stdout").stdout
    assert result(*command, "-")["exit"] == 2


@needs_git
def test_git_keeps_a_persons_binary_file_in_the_folder_and_checks_ours_out_with_plain_newlines(small):
    make(*HEADLINE)
    Path("gpu-env/weights.bin").write_bytes(b"\0\r\n\1")
    shell("git init -q && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm all", shell=True)
    shell("git", "clone", "-q", "--config", "core.autocrlf=true", ".", "../windows")
    assert contents("../windows/gpu-env") == contents()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('digest = "', 'digest = "\\nRUN x ', "damaged"),
        ('name = "envbuild-', 'name = "--privileged', "damaged"),
        ("capability = ", "other = ", "damaged"),
        ("[plan]", "<<<<<<< HEAD\n[plan]", "merge conflict"),
        ("format = 1", "format = 99", "newer"),
    ],
)
def test_a_lock_that_was_tampered_with_is_named(small, old, new, said):
    make(*HEADLINE)
    lock = Path("gpu-env/envbuild.lock")
    lock.write_text(lock.read_text().replace(old, new))
    assert said in make()["text"]
    assert said in result("build")["text"]


def test_one_environment_of_several_follows_the_folder_above(small):
    Path("gpu-env").mkdir()
    text = f'framework = "torch"\ndriver = "580"\nbase_image = "{PINNED_BASE}"\n[matrix]\ngpu = ["t4"]\n'
    Path("gpu-env/envbuild.toml").write_text(text)
    make()
    before, member = contents(), Path("gpu-env/torch-t4")
    assert "made together" in make("--out", member)["text"]
    shell(
        "make", "-C", member, "lock", env={**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    )
    assert contents() == before
    (member / "envbuild.toml").write_text((member / "envbuild.toml").read_text().replace("580", "590"))
    assert make("--locked")["causes"] == ["drift"]
    assert "torch-t4/envbuild.toml" in make()["text"]


def test_a_file_where_a_subfolder_belongs_stops_the_change_before_it_starts(small):
    Path("smoke").write_text("mine")
    assert "smoke is in the way" in make(*HEADLINE, "--out", ".")["text"]
    assert os.listdir() == ["smoke"]
