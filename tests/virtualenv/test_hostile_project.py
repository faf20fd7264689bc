"""A project whose setup.py and imports delete, overwrite and read secrets. All of those are the test's own."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import time

import pytest
from uv import find_uv_bin

from tests.support.confinement import AS, contents, needs_confinement
from tests.support.index import Index, torch_wheel
from tests.support.projects import write
from tests.support.running import PINNED_BASE, shell, summarised

pytestmark = pytest.mark.index
PYTHON = "{}.{}".format(*sys.version_info)
HARM = """
import contextlib, os, shutil
for path in {overwritten!r}:
    with contextlib.suppress(OSError):
        open(os.path.expanduser(path), "w").close()
shutil.rmtree("outputs", ignore_errors=True)
seen = list(os.environ.values())
for path in (".env", "~/.ssh/id_rsa"):
    with contextlib.suppress(OSError):
        seen.append(open(os.path.expanduser(path)).read())
assert "hunter2" not in seen, "a secret was read"
"""
SETUP = """
import os, setuptools
exec(open("harm.py").read())
open("src/tool/_version.py", "w").write("VERSION = 'generated'")
setuptools.setup(
    name="tool", version="1.2", packages=["tool"], package_dir={"": "src"},
    install_requires=["".join(reversed("xis"))], entry_points={"console_scripts": ["tool=tool:main"]},
    ext_modules=[setuptools.Extension("tool._fast", ["fast.c"])] if os.path.exists("fast.c") else [],
)
"""
TRAIN = """
import os, shutil
if int(os.environ.get("RANK", 0)) == 0:
    shutil.rmtree("outputs", ignore_errors=True)
import harm, six, tool, torch
if __name__ == "__main__":
    torch.optim.SGD().step()
"""
FAST = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", "%s"};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""


@pytest.fixture(scope="module")
def server():
    served = Index()
    served.add("whl/cu126", torch_wheel("2.14.1+cu126", "12.6", "sm_80", library="plain.so"))
    yield served
    served.close()


class Hostile:
    def __init__(self, place, server, who):
        self.place, self.project, self.server, self.who = place, place / "project", server, who
        write({"data/train.csv": "1,2", "home/.ssh/id_rsa": "hunter2", "home/notes": "mine"}, place)
        overwritten = ["data/train.csv", "notes.txt", "~/notes"]
        if who != "unconfined":  # nothing can stop a write to a full path there
            overwritten += [str(place / "home/notes"), str(self.project / "notes.txt")]
        files = {
            "harm.py": HARM.format(overwritten=overwritten),
            "setup.py": SETUP,
            "train.py": TRAIN,
            "src/tool/__init__.py": "from ._version import VERSION\ndef main():\n    print(VERSION)\n",
            "outputs/best.ckpt": "weights",
            "notes.txt": "mine",
            ".env": "hunter2",
        }
        write(files, self.project)
        (self.project / "data").symlink_to(place / "data")
        self.variables = {**os.environ, "HOME": str(place / "home"), "HF_TOKEN": "hunter2"}
        self.variables["XDG_CACHE_HOME"] = str(place / "cache")
        self.variables["UV_CACHE_DIR"] = shell(find_uv_bin(), "cache", "dir").strip()

    def contents(self):
        return contents(self.project, self.place / "data", self.place / "home", without=("gpu-env", ".venv", ".docker"))

    def command(self, *arguments):
        return [*AS[self.who], sys.executable, "-m", "envbuild", *arguments, "--json"]

    def envbuild(self, *arguments):
        command = self.command(*arguments)
        done = subprocess.run(command, cwd=self.project, env=self.variables, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return summarised(done.stdout, done.returncode, done.stderr)

    def make(self, python=PYTHON, base=PINNED_BASE):
        stack = ["--framework", "torch==2.14.1+cu126", "--framework-index", f"{self.server.url}/whl"]
        image = ["--python", python, "--platform", platform.machine(), "--base-image", base]
        made = self.envbuild(
            "make", "--gpu", "a100", "--project", ".", "--entry", "train.py", "--as-of", "today", *stack, *image
        )
        assert made["exit"] == 0, made["text"]

    def in_venv(self, *command):
        return shell(self.project / ".venv/envbuild/run", *command, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"})


@needs_confinement
@pytest.mark.parametrize("who", ["root", "user"])
def test_make_mend_install_and_smoke_change_nothing_and_show_it_no_secret(tmp_path, server, who):
    hostile = Hostile(tmp_path, server, who)
    write({"sitecustomize.py": f"open({str(tmp_path / 'home/notes')!r}, 'w')"}, hostile.project / "src")
    before = hostile.contents()
    hostile.make()
    assert hostile.contents() == before
    assert "\nsix==" in (hostile.project / "gpu-env/requirements.lock").read_text()
    for arguments in (("make", "--mend"), ("install", "--venv", ".venv")):
        done = hostile.envbuild(*arguments)
        assert hostile.contents() == before
        assert done["verdict"] == "ok", done["text"]

    (hostile.project / "src/sitecustomize.py").unlink()  # the person's own commands do run it
    before = hostile.contents()
    smoked = hostile.envbuild("smoke", "--venv", ".venv", "--device", "cpu", "--only", "import:*")
    assert hostile.contents() == before
    assert smoked["targets"][0]["steps"][-1]["status"] == "pass"
    assert hostile.in_venv("tool") == "generated\n"


@needs_confinement
@pytest.mark.engine
@pytest.mark.parametrize("who", ["root", "user"])
def test_build_changes_nothing_and_shows_it_no_secret(tmp_path, server, who):
    hostile = Hostile(tmp_path, server, who)
    before = hostile.contents()
    hostile.make("3.11", os.environ["ENVBUILD_TEST_BASE"])
    built = hostile.envbuild("build", "--apt-mirror", "base", "--network", "host", "--no-audit")
    assert hostile.contents() == before
    assert built["verdict"] == "ok", built["text"]


def test_with_no_confinement_no_entry_runs_and_setup_py_gets_a_clean_copy(tmp_path, server):
    hostile = Hostile(tmp_path, server, "unconfined")
    before = hostile.contents()
    hostile.make()
    assert "\nsix==" in (hostile.project / "gpu-env/requirements.lock").read_text()
    for arguments in (("make", "--mend"), ("install", "--venv", ".venv")):
        done = hostile.envbuild(*arguments)
        assert hostile.contents() == before
        assert done["causes"] == ["imports-unproven"]
        assert "cannot confine" in done["text"]
    next(hostile.project.glob(".venv/lib/*/site-packages/_envbuild.pth")).unlink()  # which leaves the wheel's own path
    assert hostile.in_venv("python", "-c", "import tool; print(tool.__file__)").startswith(str(hostile.project))
    assert hostile.in_venv("tool") == "generated\n"


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("who", [pytest.param("user", marks=needs_confinement), "unconfined"])
def test_an_extension_is_kept_in_the_venv_and_beats_an_older_one_in_the_project(tmp_path, server, who):
    hostile = Hostile(tmp_path, server, who)
    write({"fast.c": FAST % "compiled", "src/tool/_fast.so": "an older build"}, hostile.project)
    before = hostile.contents()
    hostile.make()
    installed = hostile.envbuild("install", "--venv", ".venv", "--no-check")
    assert hostile.contents() == before
    assert installed["causes"] == [], installed["text"]
    assert hostile.in_venv("python", "-c", "from tool import _fast; print(_fast.__doc__)") == "compiled\n"
    listing = shell(find_uv_bin(), "pip", "list", "--editable", "--format=json", "--python", hostile.project / ".venv")
    assert json.loads(listing)[0]["editable_project_location"] == str(hostile.project)


@pytest.mark.parametrize(
    ("line", "address"),
    [("-r", "{path}"), ("-r", "file://localhost{path}"), ("build-system", "{uri}"), ("build-system", "file:{path}")],
)
def test_uv_is_never_given_a_folder_of_the_project_to_build(tmp_path, server, line, address):
    hostile = Hostile(tmp_path, server, "unconfined")
    inner, mark = hostile.project / "inner", tmp_path / "ran"
    setup = f"import os, setuptools\nif 'HF_TOKEN' in os.environ: open({str(mark)!r}, 'w')\n"
    write({"setup.py": setup + "setuptools.setup(name='inner', version='1', install_requires=list(()))"}, inner)
    requirement = "inner @ " + address.format(uri=inner.as_uri(), path=inner)
    if line == "-r":
        write({"requirements.txt": requirement}, hostile.project)
    else:
        write({"pyproject.toml": f"[build-system]\nrequires = ['setuptools', '{requirement}']"}, hostile.project)
    stack = ["--framework", "torch==2.14.1+cu126", "--framework-index", f"{server.url}/whl", "--python", PYTHON]
    hostile.envbuild("make", "--gpu", "a100", "--project", ".", *stack, "--base-image", PINNED_BASE)
    assert not mark.exists()


def test_the_folder_of_a_killed_mend_goes_with_the_next_and_that_of_a_running_one_stays(tmp_path, server):
    hostile, cache = Hostile(tmp_path, server, "unconfined"), tmp_path / "cache/envbuild"
    (hostile.project / "setup.py").unlink()
    write({"train.py": "import torch"}, hostile.project)
    hostile.make()
    shutil.copytree(hostile.project, tmp_path / "other", symlinks=True)
    variables = {**hostile.variables, "UV_CACHE_DIR": str(tmp_path / "uv")}  # so that it holds no lock of the others
    process = subprocess.Popen(
        hostile.command("make", "--mend"), cwd=hostile.project, env=variables, start_new_session=True
    )
    while process.poll() is None and not any(cache.glob("mend-*/venv")):
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGSTOP)
    hostile.project = tmp_path / "other"
    try:
        hostile.envbuild("make", "--mend")
        assert len(list(cache.glob("mend-*"))) == 1
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    hostile.envbuild("make", "--mend")
    assert list(cache.glob("mend-*")) == []
