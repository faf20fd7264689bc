"""A whole project in real Docker. torch is a stand-in wheel; the rest is real."""

import os
import platform

import pytest

from tests.support.index import Index, torch_wheel
from tests.support.projects import write
from tests.support.running import result, run, shell

pytestmark = [pytest.mark.engine, pytest.mark.slow]
FILES = {
    "setup.py": (
        "from setuptools import Extension, setup\n"
        "setup(name='mine', version='1.2', packages=['mine'], package_dir={'': 'src'}, install_requires=['torch'],\n"
        "ext_modules=[Extension('mine._fast', ['fast.c'])],\n"
        "entry_points={'console_scripts': ['mine=mine:main']})"
    ),
    "fast.c": (
        '#include <Python.h>\nstatic PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast"};\n'
        "PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }\n"
    ),
    "src/mine/__init__.py": (
        "from importlib.metadata import version\nfrom . import _fast\n"
        "def main():\n    print('first', version('mine'))\n"
    ),
    "train.py": "import mine, six, torch\nif __name__ == '__main__':\n    raise SystemExit('never run by a build')\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    server, folder = Index(), tmp_path_factory.mktemp("whole")
    server.add("whl/cu126", torch_wheel("2.14.1+cu126", "12.6", "sm_80", library="plain.so"))
    write(FILES, folder)
    stack = ["--framework", "torch==2.14.1+cu126", "--framework-index", f"{server.url}/whl", "--python", "3.11"]
    image = ["--platform", platform.machine(), "--base-image", os.environ["ENVBUILD_TEST_BASE"]]
    made = result("make", "--gpu", "a100", "--project", ".", "--as-of", "today", *stack, *image, cwd=folder)
    assert made["verdict"] == "ok", made["text"]
    built = build(folder)
    assert built["verdict"] == "ok", built["text"]
    yield folder, built["image"]
    server.close()


def build(folder):
    return result("build", "--apt-mirror", "base", "--network", "host", "--no-audit", cwd=folder)


def test_its_command_metadata_and_extension_are_installed_and_its_code_stays_live(project):
    folder, image = project
    assert shell("docker", "run", "--rm", image, "ls", "-A", "/workspace") == ""
    source = folder / "src/mine/__init__.py"
    source.write_text(source.read_text().replace("first", "second"))
    assert run("run", "--gpus", "none", "--", "mine", cwd=folder).stdout == "second 1.2\n"
    assert not list(folder.rglob("*.so"))


def test_smoke_and_the_build_name_an_import_that_fails(project):
    folder, _ = project
    options = ("smoke", "--device", "cpu", "--only", "import:*")
    steps = result(*options, cwd=folder)["targets"][0]["steps"]
    assert (steps[-1]["name"], steps[-1]["status"]) == ("import:train.py", "pass")
    (folder / "train.py").write_text("from six import absent\n")
    for failed in (result(*options, cwd=folder), build(folder)):
        assert failed["causes"][0] == "import-failed"
        assert "Hold six" in failed["text"]
        assert "--mend" in failed["text"]


@pytest.mark.parametrize("builder", ["envbuild", "make"])
def test_the_build_gets_new_source_and_no_ignored_file(project, builder):
    """The import of `looks` fails the build unless that holds."""
    folder, _ = project
    looks = "import os\nif os.path.exists('/workspace/token.txt'):\n    raise ImportError('an ignored file came')\n"
    write({"train.py": "import looks, torch\n", "looks.py": looks, ".gitignore": "token.txt", "token.txt": ""}, folder)
    if builder == "envbuild":
        built = build(folder)
        assert built["verdict"] == "ok", built["text"]
    else:
        shell("make", "-C", folder / "gpu-env", "build", "APT_MIRROR=base", "BUILD_FLAGS=--network host")


def test_a_module_that_git_ignores_leaves_the_imports_unproven_and_a_job_has_it(project):
    folder, _ = project
    files = {".gitignore": "local.py\nwandb/\n", "src/mine/local.py": "", "wandb/debug.log": ""}
    write(files | {"train.py": "from mine import local\n"}, folder)
    assert build(folder)["causes"] == ["imports-unproven"]
    assert run("run", "--gpus", "none", "--", "python", "train.py", cwd=folder).returncode == 0
    write({"train.py": "import wandb\n"}, folder)
    assert build(folder)["causes"] == ["import-failed"]
