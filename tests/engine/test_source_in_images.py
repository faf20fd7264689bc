"""Which of a project's files reach real Docker and Podman. torch is a stand-in wheel."""

import json
import os
import platform
import subprocess
from pathlib import Path

import pytest
import yaml

from envbuild.workflows.ci import write_pipeline
from tests.support.index import Index, torch_wheel
from tests.support.making import contents
from tests.support.projects import commit, write
from tests.support.running import result, run, shell

pytestmark = pytest.mark.engine
SECRET = "correct-horse-battery"
SOURCE = {
    ".gitignore": "id_rsa\nprod.env\n.envrc\ntoken.*\noutputs/\n",
    "r.txt": "./libs\n",
    "train.py": "import ours\nprint(ours.VALUE)\n",
    "odd names/a+b (1) [x].txt": "",
    "libs/setup.py": "from setuptools import setup\nsetup(name='ours', version='1', packages=['ours'])\n",
    "libs/ours/__init__.py": "VALUE = 'first'\n",
}
IGNORED = dict.fromkeys(["id_rsa", "prod.env", ".envrc", "outputs/log.txt", "libs/ours/token.py"], SECRET)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    server, folder = Index(), tmp_path_factory.mktemp("source")
    server.add("whl/cu126", torch_wheel("2.14.1+cu126", "12.6", "sm_80", library="plain.so"))
    commit("2026-10-01", SOURCE | {"tracked.env": SECRET}, str(folder))
    settings = {
        "gpu": "a100",
        "framework": "torch==2.14.1+cu126",
        "python": "3.11",
        "platform": platform.machine(),
        "requirements": "../r.txt",
        "framework_index": f"{server.url}/whl",
        "base_image": os.environ["ENVBUILD_TEST_BASE"],
        "source": True,
    }
    request = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    write(IGNORED | {"gpu-env/envbuild.toml": request, "big.bin": ""}, folder)
    os.truncate(folder / "big.bin", 21 << 20)
    made = result("make", cwd=folder)
    assert made["verdict"] == "ok", made["text"]
    write({"token.txt": SECRET, ".git/info/exclude": "late.txt", "late.txt": SECRET}, folder)  # after `make`
    yield folder
    server.close()


def build(folder):
    return result("build", "--apt-mirror", "base", "--network", "host", "--no-audit", cwd=folder)


def by_makefile(folder, *variables):
    command = ["make", "-C", folder / "gpu-env", "build", "APT_MIRROR=base", "BUILD_FLAGS=--network host", *variables]
    return subprocess.run(command, capture_output=True, text=True)


def image_of(folder):
    return shell("make", "-s", "-C", folder / "gpu-env", "image").strip()


def listing(image):
    script = "find /workspace /opt/venv/lib/*/site-packages/ours -type f ! -name '*.pyc' ! -path '*/gpu-env/*'"
    paths = shell("docker", "run", "--rm", image, "sh", "-c", script).splitlines()
    return {path.removeprefix("/workspace/").rpartition("site-packages/")[2] for path in paths}


def by_pipeline(folder, scratch):
    """GitLab's own lines choose the name and the context. GitHub's give the same context."""
    job = yaml.safe_load(Path(write_pipeline("gitlab", folder / "gpu-env", False)).read_text())["envbuild-build-1"]
    lines = [line for line in job["script"] if line.startswith(("IMAGE=", "CONTEXT="))]
    options = "--network host --build-arg APT_MIRROR=base --secret id=index,env=PIP_INDEX_URL"
    lines.append(f'docker build {options} --tag "$IMAGE" --file "$CONTEXT/$DOCKERFILE" "$CONTEXT"')
    variables = {"PIP_INDEX_URL": "", **os.environ, **job["variables"], "TMPDIR": str(scratch), "DOCKER_BUILDKIT": "1"}
    shell("sh", "-ec", "\n".join(lines), cwd=folder, env=variables)


@pytest.mark.parametrize("builder", ["envbuild", "make", "pipeline"])
def test_the_image_holds_the_source_and_no_ignored_file(project, builder, tmp_path):
    subprocess.run(["docker", "rmi", "--no-prune", image_of(project)], capture_output=True)
    if builder == "envbuild":
        built = build(project)
        assert built["verdict"] == "ok", built["text"]
    elif builder == "make":
        done = by_makefile(project)
        assert done.returncode == 0, done.stderr[-3000:]
    else:
        by_pipeline(project, tmp_path)
    assert listing(image_of(project)) == {*SOURCE, "ours/__init__.py"}
    search = ["grep", "-rlF", SECRET, "/workspace", "/opt", "/home", "/etc", "/tmp"]
    assert subprocess.run(["docker", "run", "--rm", "--user=0", image_of(project), *search]).returncode == 1


def test_podman_gets_only_the_listed_files_from_the_projects_own_folder(project, tmp_path):
    """As the Makefile starts it, with a Dockerfile that installs nothing."""
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    options = [
        "--ignorefile",
        "Dockerfile.dockerignore",
        "--file",
        tmp_path / "Dockerfile",
        "--output",
        tmp_path / "out",
    ]
    image = shell("podman", "build", "--quiet", *options, "..", cwd=project / "gpu-env").split()[-1]
    shell("podman", "rmi", image)
    assert {name for name in contents(tmp_path / "out") if not name.startswith("gpu-env/")} == set(SOURCE)


def test_new_code_gets_a_new_tag_and_the_layers_of_the_packages_stay(project):
    def layers(image):
        return json.loads(shell("docker", "inspect", "--format", "{{json .RootFS.Layers}}", image))

    first = build(project)["image"]
    write({"libs/ours/__init__.py": "VALUE = 'second'\n"}, project)
    job = ("run", "--gpus", "none", "--", "python", "train.py")
    assert run(*job, cwd=project).returncode == 1
    assert build(project)["causes"] == ["drift"]
    without_python = by_makefile(project, "PYTHON=absent")
    assert without_python.returncode
    assert "has changed in libs/ours/__init__.py" in without_python.stderr

    result("make", cwd=project)
    second = build(project)["image"]
    assert second != first
    assert run(*job, cwd=project).stdout == "second\n"
    shared = [old == new for old, new in zip(layers(first), layers(second), strict=True)].index(False)
    steps = shell("docker", "history", "--no-trunc", "--format", "{{.CreatedBy}}", second).splitlines()[::-1]
    with_layer = [step for step in steps if step.startswith(("RUN", "COPY", "WORKDIR"))]
    rebuilt = with_layer[shared - len(layers(second)) :]
    assert rebuilt[0].startswith("COPY /opt/built"), rebuilt
    assert not [step for step in rebuilt if "install.py" in step]
