"""`envbuild run` and `make run` in real engines and a real terminal."""

import contextlib
import json
import os
import pty
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from envbuild import api
from envbuild.runners.dispatch import run_job
from envbuild.runners.job import Job, Watch
from envbuild.runners.location import parse_location
from envbuild.world.engine import Engine
from envbuild.world.processes import Deadline, unique_name
from tests.support.index import wheel
from tests.support.making import contents
from tests.support.running import result, run, shell
from tests.support.training import ECHO, ODD, envbuild, make_small, read_until, started

pytestmark = pytest.mark.engine
TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = tmp_path_factory.mktemp("a, projéct")
    (project / "data").mkdir()
    (project / "data/rows").write_text("rows\n")
    table = 'gpus = "none"\nmounts = ["../data:/data:ro"]\nenv = ["MINE", "ODD=a \'b\' $HOME #c"]\n'
    index, image = make_small(project)
    with (project / "gpu-env/envbuild.toml").open("a") as file:
        file.write(f"[run]\n{table}")
    assert result("make", cwd=project)["image"] == image
    index.add("simple", wheel("tried", "1.0"))
    variables = {"APT_MIRROR": "base", "XDG_CACHE_HOME": tmp_path_factory.mktemp("cache")}
    done = run("run", "--", "echo", "first", cwd=project, env=variables)
    yield project, index, image, done
    index.close()
    shell("docker", "rmi", "--force", image)


@pytest.fixture
def project(first_run, tmp_path, monkeypatch):
    monkeypatch.chdir(first_run[0])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Path("saved").unlink(missing_ok=True)
    return first_run[0]


@pytest.fixture(params=["envbuild", "make"])
def in_shell(request, project):
    """Gives the command line that runs a line of shell."""
    if request.param == "make":
        return lambda line: ["make", "-s", "-C", "gpu-env", "run", f"CMD={line}"]
    return lambda line: envbuild("run", "--", "sh", "-c", line)


def containers(image):
    return shell("docker", "ps", "--all", "--quiet", "--filter", f"ancestor={image}").split()


@contextlib.contextmanager
def in_terminal(command):
    ours, theirs = pty.openpty()
    with started(["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        yield process, ours


def test_a_missing_image_is_built_and_only_the_command_writes_to_standard_output(first_run):
    done = first_run[3]
    assert (done.returncode, done.stdout) == (0, "first\n"), done.stderr
    assert "built first" in done.stderr


def test_both_ways_give_the_persons_name_and_groups(in_shell):
    shown = shell(*in_shell("printenv USER; id -G; id -Gn"), extra_groups=[4321])
    assert shown.split("\n")[:3] == ["root", "0 4321", "root group4321"]


def test_arguments_input_and_status_are_the_commands(project):
    assert json.loads(run("run", "--", *ECHO, *ODD).stdout) == ODD
    done = run("run", "--", "sh", "-c", "cat; echo apart >&2; exit 42", stdin=b"piped")
    assert (done.returncode, done.stdout) == (42, "piped")
    assert "apart" in done.stderr
    assert run("run", "--", "no-such-program").returncode == 127


def test_what_a_job_gets(in_shell, monkeypatch):
    for name in ("HF_TOKEN", "MINE", "NCCL_DEBUG", "NOT_ASKED_FOR"):
        monkeypatch.setenv(name, TOKEN)
    line = "printenv HF_TOKEN MINE NCCL_DEBUG NOT_ASKED_FOR ODD NVIDIA_VISIBLE_DEVICES; cat /data/rows"
    line += "; touch /data/new || echo read-only; mkdir -p ~/.cache; echo kept > ~/.cache/model"
    expected = [TOKEN, TOKEN, TOKEN, "a 'b' $HOME #c", "void", "rows", "read-only"]
    assert shell(*in_shell(line)).splitlines() == expected
    assert run("run", "--", "cat", "/home/dev/.cache/model").stdout == "kept\n"
    assert TOKEN not in run("run", "--dry-run", "--", "true").stdout


def test_ctrl_c_in_a_terminal_lets_the_job_save(in_shell, first_run):
    with in_terminal(in_shell("python train.py saved; true")) as (process, terminal):
        read_until(terminal, "training")
        os.write(terminal, b"\x03")
        assert process.wait(60)
    assert Path("saved").read_text() == "SIGINT"
    assert not containers(first_run[2])


def test_docker_stop_lets_a_job_under_a_shell_save(in_shell, first_run):
    with started(in_shell("python train.py saved; true")) as process:
        read_until(process.stdout.fileno(), "training")
        shell("docker", "stop", *containers(first_run[2]))
        assert process.wait(60)
    assert Path("saved").read_text() == "SIGTERM"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_envbuild_reaches_the_program_which_sets_the_status(project, first_run, number):
    with started(envbuild("run", "--", "python", "train.py", "saved")) as process:
        read_until(process.stdout.fileno(), "training")
        process.send_signal(number)
        assert process.wait(60) == 7
    assert Path("saved").read_text() == number.name
    assert not containers(first_run[2])


def test_a_closed_terminal_lets_the_job_save(project, first_run):
    with in_terminal(envbuild("run", "--", "python", "train.py", "saved")) as (process, terminal):
        read_until(terminal, "training")
        os.close(terminal)
        assert process.wait(60)
    assert Path("saved").read_text() == "SIGHUP"
    assert not containers(first_run[2])


def test_a_breakpoint_in_a_shell(project):
    with in_terminal(envbuild("run")) as (process, terminal):
        read_until(terminal, "/workspace")
        os.write(terminal, b"python -c 'breakpoint()'; exit $?\n")
        read_until(terminal, "(Pdb)")
        os.write(terminal, b"import os; os._exit(9)\n")
        assert process.wait(60) == 9


def test_a_package_can_be_tried_and_does_not_stay(project, first_run):
    line = "pip install -q tried && python -c 'import tried, torch; print(1)'"
    done = run("run", "--", "sh", "-c", line, env={"PIP_INDEX_URL": f"{first_run[1].url}/simple"})
    assert done.stdout == "1\n", done.stderr
    assert run("run", "--", "sh", "-c", "python -c 'import tried' 2>&1").returncode == 1


def test_a_user_whom_the_image_does_not_know_has_a_name_and_owns_the_files(project, tmp_path, monkeypatch, capfd):
    (tmp_path / "id").write_text('#!/bin/sh\n[ "$1" != -un ] && echo 4321\n')
    (tmp_path / "id").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (project / "open").mkdir()
    (project / "open").chmod(0o777)
    project.chmod(0o755)
    monkeypatch.chdir("open")
    assert api.run(["sh", "-c", "whoami; pwd; touch made"], folder="../gpu-env")["status"] == 0
    assert capfd.readouterr().out.split() == ["dev", "/workspace/open"]
    assert Path("made").stat().st_uid == 4321


def test_a_detached_job_is_followed_and_stopped(project, first_run):
    failing = run("run", "--detach", "--", "sh", "-c", "echo out; exit 5").stdout.strip()
    followed = run("run", "--follow", failing)
    assert (followed.returncode, followed.stdout) == (5, "out\n")
    name = run("run", "--detach", "--", "python", "train.py", "saved").stdout.strip()
    with started(envbuild("run", "--follow", name)) as process:
        read_until(process.stdout.fileno(), "training")
    assert not Path("saved").exists()
    assert [run("run", "--stop", one).returncode for one in (name, failing, name)] == [0, 0, 2]
    assert Path("saved").read_text() == "SIGTERM"
    assert not containers(first_run[2])
    afterwards = [run("run", "--follow", one) for one in (name, failing)]
    assert [(done.returncode, done.stdout) for done in afterwards] == [(7, "training\n"), (5, "out\n")]


def test_the_dry_run_is_a_command_that_works(project):
    line = run("run", "--dry-run", "--", *ECHO, *ODD).stdout
    assert json.loads(shell(*shlex.split(line), stdin=subprocess.DEVNULL)) == ODD


@pytest.mark.full
def test_podman(project, first_run):
    shell(f"docker save {first_run[2]} | podman load", shell=True)
    with in_terminal(envbuild("run", "--on", "podman", "--", "python", "train.py", "saved")) as (process, terminal):
        read_until(terminal, "training")
        os.write(terminal, b"\x03")
        assert process.wait(60) == 7
    shell("podman", "rmi", first_run[2])
    assert Path("saved").read_text() == "SIGINT"


def test_an_engine_on_another_machine_gets_no_file_of_this_one(first_run, monkeypatch, capfd):
    monkeypatch.setattr(Engine, "is_local", False)
    monkeypatch.setattr("envbuild.runners.container.HOME_VOLUME", volume := unique_name())
    options = {"image": first_run[2], "gpus": "none", "discard_files": True}
    statuses = [api.run(["sh", "-c", line], **options)["status"] for line in ("echo kept > ~/a; ls", "cat ~/a; exit 4")]
    shell("docker", "volume", "rm", volume)
    assert (statuses, capfd.readouterr().out) == ([0, 4], "kept\n")


def test_an_engine_on_another_machine_keeps_what_a_job_writes(first_run, monkeypatch, tmp_path):
    monkeypatch.setattr(Engine, "is_local", False)
    monkeypatch.setattr("envbuild.runners.container.HOME_VOLUME", volume := unique_name())
    command = ["sh", "-c", "mkdir logs; echo 1 > logs/best.ckpt; echo 2 > outputs/last.ckpt; echo 3 > ~/cached"]
    options = {"image": first_run[2], "gpus": "none"}
    with pytest.raises(api.BadInput, match="deleted with its container"):
        api.run(command, **options)
    options["mounts"] = f"{tmp_path}:/workspace/outputs"
    closed = api.run(command, **options)
    tmp_path.chmod(0o777)
    opened = api.run(command, **options)
    shell("docker", "volume", "rm", volume)
    assert (closed["status"], opened["status"]) == (2, 0)
    (saved,) = tmp_path.glob("envbuild-*")
    assert contents(tmp_path) == {"last.ckpt": b"2\n", f"{saved.name}/workspace/logs/best.ckpt": b"1\n"}


def test_a_job_can_have_the_project_read_only(project, first_run):
    lines = []
    command = ("sh", "-c", "ls train.py; touch new 2>/dev/null || echo refused")
    job = Job(command, first_run[2], project=project, project_read_only=True)
    assert run_job(job, parse_location("local"), Watch(lines.append, print, Deadline(600))) == 0
    assert lines[-2:] == ["train.py", "refused"]
