"""`envbuild install`, and `run` and `smoke` in what it made. torch is a stand-in wheel; the rest is real."""

import hashlib
import io
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuild import api
from envbuild.core.errors import Failed
from envbuild.virtualenv import host
from envbuild.virtualenv.toolkits import unpack_toolkit
from envbuild.world.downloads import Downloads
from envbuild.world.settings import Settings
from tests.support.confinement import needs_confinement
from tests.support.index import Index, sdist, torch_wheel, wheel
from tests.support.projects import write
from tests.support.running import PINNED_BASE, result, run, shell
from tests.support.training import ECHO, ODD, envbuild

pytestmark = [pytest.mark.index, needs_confinement]
PYTHON = "{}.{}".format(*sys.version_info)
ODD_VALUE = 'it\'s $HOME `id` "x"'
STAMPED = """
import torch, setuptools
open("stamped.py", "w").write(f"TORCH = {torch.__version__!r}")
setuptools.setup(name="stamped", version="1.0", py_modules=["stamped"])
"""


@pytest.fixture(scope="module")
def server():
    served = Index()
    for version in ("2.14.0+cu126", "2.14.1+cu126"):
        served.add("whl/cu126", torch_wheel(version, "12.6", "sm_80", ["nvidia-answer-cu12"], library="plain.so"))
    served.add("simple", wheel("nvidia-answer-cu12", "1.0", files={"nvidia/answer/lib/README": ""}))
    served.add("simple", wheel("left", "1.0"), wheel("left", "2.0"), wheel("right", "1.0"), wheel("mine", "1.0"))
    about = "Metadata-Version: 2.2\nName: stamped\nVersion: 1.0\n"
    served.add("simple", sdist("stamped", "1.0", {"setup.py": STAMPED, "PKG-INFO": about}))
    yield served
    served.close()


def make(server, lines, *options, torch="2.14.1", **where):
    Path(where.get("cwd", "."), "requirements.txt").write_text(f"--extra-index-url {server.url}/simple\n{lines}")
    stack = ["--framework", f"torch=={torch}+cu126", "--framework-index", f"{server.url}/whl", "--python", PYTHON]
    image = ["--platform", platform.machine(), "--base-image", PINNED_BASE]
    made = result("make", "--gpu", "a100", "-r", "requirements.txt", *stack, *image, *options, **where)
    assert made["exit"] == 0, made["text"]


def add_to_config(text, root="."):
    config = Path(root, "gpu-env/envbuild.toml")
    config.write_text(config.read_text() + text)


def install(*options, venv="venv", **where):
    return result("install", "--venv", venv, *options, **where)


def moved(installed):
    return {move["name"]: (move["from"], move["to"]) for move in installed["moved"]}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "UV_CACHE_DIR", shell(shutil.which("uv", path=os.path.dirname(sys.executable)), "cache", "dir").strip()
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def whole(server, tmp_path_factory):
    """A project that is read whole, installed at a path with a space and a quote."""
    project = tmp_path_factory.mktemp("whole")
    files = {
        "setup.py": "import setuptools\nsetuptools.setup(name='tool', version='1.2', packages=['tool'], "
        "entry_points={'console_scripts': ['tool=tool:main']})",
        "tool/__init__.py": "def main():\n    print('first')\n",
        "train.py": "import tool, left, torch\nif __name__ == '__main__':\n    raise SystemExit('not by a check')\n",
    }
    write(files, project)
    make(server, "left", "--project", ".", cwd=project)
    add_to_config(f"\n[env]\nODD = {json.dumps(ODD_VALUE)}\nDATA = '/workspace/data'\n", project)
    assert result("make", cwd=project)["exit"] == 0
    venv = project / "it's a venv"
    installed = install(venv=venv, cwd=project)
    assert (installed["verdict"], installed["checked"]) == ("ok", True), installed["text"]
    return project, venv


def test_activation_gives_the_images_variables_and_deactivation_takes_them_back(whole):
    project, venv = whole
    show = 'printf "%s|%s|%s\\n" "${LD_LIBRARY_PATH-none}" "${ODD-none}" "${DATA-none}"'
    script = f'set -u; . "$1/bin/activate"; . "$1/bin/activate"; {show}; deactivate; {show}'
    inside, after = shell(
        "bash", "-c", script, "bash", venv, env={**os.environ, "LD_LIBRARY_PATH": "/own"}
    ).splitlines()
    libraries = f"{venv}/lib/python{PYTHON}/site-packages/nvidia/answer/lib"
    assert inside == f"{libraries}:/own|{ODD_VALUE}|{project}/data"
    assert after == "/own|none|none"


def test_run_has_the_projects_command_and_live_code_and_keeps_arguments_as_text(whole):
    project, venv = whole
    (project / "tool/__init__.py").write_text("def main():\n    print('second')\n")
    assert run("run", "--venv", venv, "--", "tool").stdout == "second\n"
    assert json.loads(run("run", "--venv", venv, "--env", "A=b", "--", *ECHO, *ODD).stdout) == ODD
    assert run("run", "--venv", venv, "--env", "ODD=given", "--", "printenv", "ODD").stdout == "given\n"
    assert run("run", "--venv", venv, "--", "sh", "-c", "exit 3").returncode == 3
    activated = run("run", "--on", "host", "--", "printenv", "DATA", env={"VIRTUAL_ENV": venv})
    assert activated.stdout == f"{project}/data\n"


def test_a_slurm_job_uses_it_with_no_container(whole):
    script = run("run", "--venv", whole[1], "--on", "slurm", "--nodes", "2", "--dry-run", "--", "train.py").stdout
    assert "/envbuild/run" in script
    assert "torch.distributed.run" in script
    assert "apptainer" not in script
    shell("bash", "-n", input=script)
    assert run("run", "--venv", whole[1], "--on", "docker", "--", "true").returncode == 2


def test_smoke_and_the_last_check_name_an_import_that_fails(whole):
    project, venv = whole
    options = ("smoke", "--venv", venv, "--device", "cpu", "--only", "import:*")
    step = result(*options)["targets"][0]["steps"][-1]
    assert (step["name"], step["status"]) == ("import:train.py", "pass")
    sound = (project / "train.py").read_text()
    (project / "train.py").write_text("from left import absent\n")
    failed = [result(*options), install(venv=venv, cwd=project)]
    (project / "train.py").write_text(sound)
    assert [(one["exit"], one["causes"][0]) for one in failed] == [(1, "import-failed")] * 2
    assert failed[1]["moved"] == []
    assert "Installing" not in failed[1]["stderr"]


def test_a_second_run_changes_only_what_moved_and_keeps_what_was_added(server):
    make(server, "left==1.0\nright")
    assert api.install(venv="venv", check=False)["installed"]
    site = next(Path("venv").glob("lib/*/site-packages"))
    write({"mine-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n"}, site)
    untouched = next(site.glob("torch-*")).stat().st_mtime_ns
    make(server, "left==2.0")
    assert "has changed since" in run("run", "--venv", "venv", "--", "true").stderr
    assert "other-image" in result("smoke", "--venv", "venv", "--device", "cpu", "--only", "matmul-float32")["causes"]
    again = install("--no-check")
    assert moved(again) == {"left": ("1.0", "2.0"), "right": ("1.0", None)}
    assert next(site.glob("torch-*")).stat().st_mtime_ns == untouched
    assert "mine" in again["notes"][-1]


def test_a_source_package_is_built_again_when_torch_moves_and_only_then(server):
    def stamp():
        return shell("venv/bin/python", "-c", "import stamped; print(stamped.TORCH)").strip()

    make(server, "stamped", torch="2.14.0")
    assert install("--no-check")["exit"] == 0
    assert stamp() == "2.14.0+cu126"
    make(server, "stamped\nleft", torch="2.14.0")
    assert "Building" not in install("--no-check")["stderr"]
    make(server, "stamped\nleft")
    assert install("--no-check")["exit"] == 0
    assert stamp() == "2.14.1+cu126"


def test_a_run_that_was_killed_is_not_used_and_the_next_finishes_it(server, index):
    index.add("simple", wheel("nvidia-answer-cu12", "1.0"), wheel("slow", "1.0"))
    make(server, "left")
    install("--no-check")
    add_by_hand("venv")
    make(server, f"--extra-index-url {index.url}/simple\nslow")
    index.requests.clear()
    index.fault = lambda path: "stall" if "slow" in path else None
    process = subprocess.Popen(envbuild("install", "--venv", "venv"), start_new_session=True)
    while process.poll() is None and not any("slow" in path for path in index.requests):
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    index.fault = lambda path: None
    half = next(Path("venv").glob("lib/*/site-packages")) / "slow-1.0.dist-info"
    write({"METADATA": "Metadata-Version: 2.1\nName: slow\nVersion: 1.0\n"}, half)
    assert "not fully installed" in run("run", "--venv", "venv", "--", "true").stderr
    assert install("--no-check")["exit"] == 0
    shell("venv/bin/python", "-c", "import slow; assert slow.VERSION")
    shell("venv/bin/mine")


def add_by_hand(venv):
    name, data = wheel(
        "mine",
        "1.0",
        files={
            "mine.py": "import sys\ndef main():\n    print(sys.prefix)\n",
            "mine-1.0.dist-info/entry_points.txt": "[console_scripts]\nmine = mine:main\n",
        },
    )
    Path(name).write_bytes(data)
    shell(find_uv_bin(), "pip", "install", "--no-index", "--no-cache", "--python", venv, name)


def test_an_install_through_a_link_to_the_venv_changes_nothing(server):
    make(server, "left")
    install("--no-check")
    add_by_hand("venv")
    Path("link").symlink_to("venv")
    assert install("--no-check", venv="link")["moved"] == []
    assert run("run", "--venv", "link", "--", "mine").stdout == f"{Path.cwd()}/venv\n"


def test_a_venv_that_was_moved_keeps_its_packages_and_their_commands_work(server):
    make(server, "left")
    install("--no-check")
    add_by_hand("venv")
    Path("venv").rename("new place")
    assert install("--no-check", venv="new place")["moved"] == []
    assert run("run", "--venv", "new place", "--", "mine").stdout == f"{Path.cwd()}/new place\n"
    activated = shell("bash", "-c", '. "new place/bin/activate"; echo "$VIRTUAL_ENV"')
    assert activated == f"{Path.cwd()}/new place\n"


def test_a_venv_that_lost_its_python_keeps_its_packages(server):
    make(server, "left")
    install("--no-check")
    add_by_hand("venv")
    Path("venv/bin/python").unlink()
    Path("venv/bin/python").symlink_to("/absent/python")
    assert install("--no-check")["exit"] == 0
    assert shell("venv/bin/mine") == f"{Path.cwd()}/venv\n"


def test_what_was_added_under_an_earlier_python_stays_and_is_named(server):
    make(server, "left")
    install("--no-check")
    add_by_hand("venv")
    Path(f"venv/lib/python{PYTHON}").rename("venv/lib/python3.6")  # as if that had been the planned one
    for path in map(Path, ("venv/pyvenv.cfg", "venv/envbuild-install.json")):
        path.write_text(path.read_text().replace(f"= {PYTHON}", "= 3.6").replace(f'"{PYTHON}"', '"3.6"'))
    again = install("--no-check")
    assert Path("venv/lib/python3.6/site-packages/mine.py").exists()
    assert "install mine again" in again["notes"][0]
    shell("venv/bin/python", "-c", "import left")


@pytest.mark.parametrize("kind", ["wheel", "sdist"])
def test_a_pin_that_keeps_its_version_and_changes_its_hash_is_installed_again(server, index, kind):
    def publish(folder):
        files = {"twin.py": f"print({folder!r})"}
        setup = "import setuptools\nsetuptools.setup(name='twin', version='1.0', py_modules=['twin'])"
        source = {**files, "setup.py": setup, "PKG-INFO": "Metadata-Version: 2.2\nName: twin\nVersion: 1.0\n"}
        index.add(folder, wheel("twin", "1.0", files=files) if kind == "wheel" else sdist("twin", "1.0", source))
        shutil.rmtree("gpu-env", ignore_errors=True)
        make(server, f"--extra-index-url {index.url}/{folder}\ntwin")

    for folder in ("public", "private"):
        publish(folder)
        assert install("--no-check")["exit"] == 0
        assert shell("venv/bin/python", "-c", "import twin") == f"{folder}\n"


def test_a_source_package_with_a_range_that_todays_tools_refuse_builds(server, index):
    setup = "from setuptools import setup\nsetup(name='old', version='1', install_requires=['left>=1.'])"
    about = "Metadata-Version: 2.2\nName: old\nVersion: 1\n"
    index.add("simple", sdist("old", "1", {"setup.py": setup, "PKG-INFO": about, "old.py": "print('here')"}))
    make(server, f"--extra-index-url {index.url}/simple\nold")
    assert install("--no-check")["exit"] == 0
    assert shell("venv/bin/python", "-c", "import old") == "here\n"


def test_a_wheel_that_is_not_the_locked_one_is_refused_as_that(server, index):
    index.add("simple", wheel("nvidia-answer-cu12", "1.0"), wheel("swapped", "1.0"))
    make(server, f"--extra-index-url {index.url}/simple\nswapped")
    (path,) = [path for path in index.files if "swapped-1.0" in path and path.endswith(".whl")]
    index.files[path] = wheel("swapped", "1.0", files={"swapped.py": ""})[1]
    assert install("--no-check")["causes"] == ["hash-mismatch"]


@pytest.fixture
def folder(whole):
    return whole[0] / "gpu-env"


@pytest.mark.parametrize("held", ["venv/notes.txt", "venv/pyvenv.cfg", "venv"])
def test_a_path_that_holds_anything_else_is_left_alone(folder, held):
    write({held: "mine"})
    assert install(folder)["exit"] == 2
    assert [str(path) for path in Path().rglob("*") if path.is_file()] == [held]


def test_an_old_driver_stops_it_before_any_download(folder, nvidia_smi):
    nvidia_smi(("NVIDIA A100-SXM4-40GB", "470.57.02", "40960"))
    refused = install(folder)
    assert (refused["exit"], refused["causes"]) == (1, ["driver-too-old"])
    assert "--driver 470.57.02" in refused["text"]
    assert not Path("venv").exists()


def test_a_wheel_for_a_newer_glibc_is_named_and_the_key_locks_one_that_installs(server, index):
    cpu, ours = platform.machine(), int(host.glibc().split(".")[1])
    index.add(
        "simple", wheel("nvidia-answer-cu12", "1.0"), wheel("native", "1.0", tag=f"py3-none-manylinux_2_17_{cpu}")
    )
    index.add("simple", wheel("native", "2.0", tag=f"py3-none-manylinux_2_28_{cpu}"))
    lines = f"--extra-index-url {index.url}/simple\nnative"
    make(server, lines)
    lock = Path("gpu-env/requirements.lock")
    assert "native==2.0" in lock.read_text()
    newer = wheel("native", "2.0", tag=f"py3-none-manylinux_2_{ours + 1}_{cpu}")  # as if this machine were older
    index.files = {path: data for path, data in index.files.items() if "native-2.0" not in path}
    index.add("simple", newer)
    refused = install()
    assert refused["causes"] == ["no-wheel"]
    assert f'glibc = "{host.glibc()}"' in refused["text"]
    index.add("simple", wheel("native", "2.0", tag=f"py3-none-manylinux_2_28_{cpu}"))
    add_to_config('glibc = "2.26"\n')
    make(server, lines)
    assert "native==1.0" in lock.read_text()


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs Debian")
def test_only_the_system_packages_that_are_absent_are_named():
    assert host.lacking(["libc6", "sh", "libenvbuild-absent1=1.0"]) == ["libenvbuild-absent1"]


def test_conda_packages_are_checked_and_unpacked_into_one_folder(index, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    links = []
    for name in ("libcudart.so.11", "libcudnn.so.8"):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
            archive.addfile(tarfile.TarInfo(f"lib/{name}"))
            archive.addfile(tarfile.TarInfo("info/index.json"))
        index.files[f"/conda/{name}-1-0.tar.bz2"] = buffer.getvalue()
        links.append(f"{index.url}/conda/{name}-1-0.tar.bz2#{hashlib.sha256(buffer.getvalue()).hexdigest()}")
    cuda = tmp_path / "cuda"
    unpack_toolkit(links, cuda, Downloads(Settings(), print))
    assert sorted(path.name for path in cuda.rglob("*")) == ["lib", "libcudart.so.11", "libcudnn.so.8"]
    with pytest.raises(Failed, match="the lock says"):
        unpack_toolkit([links[0][:-4] + "0000"], cuda, Downloads(Settings(), print))


def test_with_no_nvcc_for_cuda_11_a_project_is_put_on_the_path_and_the_warning_says_so(index, matrix, tmp_path):
    debian = matrix.extensions.debian_nvcc
    index.add("simple", *(wheel(*line.split("==")) for line in (*debian.headers, *debian.libraries)))
    index.add("whl/cu118", torch_wheel("2.7.1+cu118", "11.8", "sm_80", library="plain.so"))
    setup = "import setuptools\nsetuptools.setup(name='op', version='1', ext_modules=[CUDAExtension('op', ['op.cu'])])"
    write({"setup.py": setup, "op.cu": "", "train.py": "import torch", "bin/nvcc": "#!/bin/sh\necho release 12.4,"})
    Path("bin/nvcc").chmod(0o755)
    Path("requirements.txt").write_text(f"--extra-index-url {index.url}/simple\n-e .")
    stack = ["--framework", "torch==2.7.1+cu118", "--framework-index", f"{index.url}/whl", "--python", PYTHON]
    image = ["--platform", platform.machine(), "--base-image", PINNED_BASE]
    assert result("make", "--gpu", "a100", "--project", ".", "-r", "requirements.txt", *stack, *image)["exit"] == 0
    installed = install("--no-check", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    assert (installed["exit"], installed["causes"]) == (0, ["build-toolchain"])
    assert "no nvcc 11" in installed["text"]
