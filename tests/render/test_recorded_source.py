"""What a folder records of the project's source, and what it would send to a build."""

import ast
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from envbuild.workflows.ci import write_pipeline
from tests.support.index import wheel
from tests.support.making import HEADLINE, contents, make_here
from tests.support.projects import TRAINS, commit, settled, write
from tests.support.running import needs_git, run, shell

pytestmark = [needs_git, pytest.mark.usefixtures("small")]
LIBRARY = {
    "libs/pyproject.toml": '[project]\nname = "ours"\nversion = "1"\n[build-system]\nrequires = ["setuptools"]\n',
    "libs/ours.py": "VALUE = 1\n",
}
PROJECT = {"train.py": TRAINS.format(""), ".gitignore": "token.txt\n", "requirements.txt": "torch\n"}


def with_library():
    commit("2026-10-01", PROJECT | LIBRARY | {"requirements.txt": "./libs\n"})
    return make_here(*HEADLINE, "-r", "requirements.txt")


def with_settings(lines):
    write({"gpu-env/envbuild.toml": f'gpu = "a100"\nframework = "torch"\nbase_image = "{HEADLINE[-1]}"\n{lines}\n'})
    return make_here()


def whole(files=(), *options):
    commit("2026-10-01", PROJECT | dict(files))
    return make_here(*HEADLINE, "--project", ".", *options)


def sent(tmp_path):
    context = shell("make", "-s", "-C", "gpu-env", "context", env={**os.environ, "TMPDIR": str(tmp_path)}).strip()
    return {name for name in contents(context) if not name.startswith("gpu-env/")}


def test_each_kind_of_change_to_a_local_package_is_drift_and_gives_a_new_tag():
    tags, file = [with_library()["image"]], Path("libs/ours.py")
    for change in (lambda: file.write_text("VALUE = 2\n"), lambda: file.chmod(0o755), lambda: file.rename("libs/b.py")):
        change()
        locked = make_here("--locked")
        assert (locked["exit"], locked["causes"]) == (1, ["drift"])
        assert "libs/ours.py" in locked["text"]
        tags.append(make_here()["image"])
    assert len(set(tags)) == len(tags)


def test_line_endings_ignored_files_and_code_outside_the_package_are_no_drift():
    tag = with_library()["image"]
    write({"libs/ours.py": "VALUE = 1\r\n", "libs/token.txt": "", "libs/prod.env": "", "train.py": "import torch"})
    assert make_here("--locked")["exit"] == 0
    assert make_here()["image"] == tag


def test_no_job_starts_on_the_old_code_of_a_package():
    with_library()
    write({"libs/ours.py": "VALUE = 2\n"})
    done = run("run", "--on", "apptainer:sif=a.sif", "--dry-run", "--", "true")
    assert (done.returncode, done.stdout) == (1, "")
    assert "libs/ours.py" in done.stderr
    by_make = subprocess.run(["make", "-C", "gpu-env", "run", "ENGINE=true"], capture_output=True, text=True)
    assert by_make.returncode
    assert "libs/ours.py" in by_make.stderr


def test_an_edit_of_copied_source_matters_only_to_a_job_that_cannot_mount_the_project():
    write(PROJECT)
    with_settings("source = true")
    write({"train.py": "import torch"})
    mounted = run("run", "--on", "apptainer:sif=a.sif", "--gpus", "none", "--dry-run", "--", "true")
    assert (mounted.returncode, mounted.stderr) == (0, "")
    in_pod = run("run", "--on", "k8s", "--image", "a.invalid/b", "-v", "volume=c:/out", "--dry-run", "--", "true")
    assert "lacks what has changed in train.py" in in_pod.stderr


def test_include_adds_a_file_and_make_names_what_it_leaves_out(tmp_path):
    write(PROJECT | {"token.txt": "", "small.ckpt": "", "other.ckpt": "", "id_rsa": ""})
    notes = with_settings('source = true\ninclude = ["../small.*"]')["plan"]["notes"]
    assert sent(tmp_path) == {*PROJECT, "small.ckpt"}
    assert notes[-2:] == ["Left out of the image as data: other.ckpt.", "Left out of the image as secrets: id_rsa."]
    assert "other.ckpt" not in str(contents())


@pytest.mark.parametrize(("path", "said"), [("../absent", "no such file"), ("../../other", "outside the project")])
def test_include_of_what_the_project_lacks_is_refused(path, said):
    made = with_settings(f'source = true\ninclude = ["{path}"]')
    assert made["exit"] == 2
    assert said in made["text"]


def test_a_whole_projects_folder_is_the_same_whatever_else_a_clone_holds(tmp_path):
    whole()
    before = contents()
    write({"env/pyvenv.cfg": "", "big.bin": "", "notes.txt": "", "new.py": "", "other/envbuild.lock": ""})
    write({"train.py": TRAINS.format("# edited"), "token.txt": "", ".git/info/exclude": "mine.py", "mine.py": ""})
    os.truncate("big.bin", 1 << 30)
    assert make_here("--locked")["exit"] == 0
    make_here()
    assert contents() == before
    assert sent(tmp_path) == {*PROJECT, "notes.txt", "new.py", ".envbuild-ignored-modules"}


def test_copied_source_is_the_same_beside_other_environments_and_an_editors_files():
    write(PROJECT)
    with_settings("source = true")
    before = contents()
    write(dict.fromkeys([".venv/a.py", "env/pyvenv.cfg", "next-env/envbuild.toml", "made/envbuild.lock", "made/a"], ""))
    write(dict.fromkeys([".ipynb_checkpoints/train.py", ".train.py.swp", "train.py~", ".idea/workspace.xml"], ""))
    assert make_here("--locked")["exit"] == 0
    make_here()
    assert contents() == before


def test_a_script_that_git_ignores_is_no_entry():
    write({"outputs/train.py": TRAINS.format("import tqdm")})
    commit("2026-10-01", {".gitignore": "outputs/\n", "src/mine/main.py": TRAINS.format("")})
    make_here(*HEADLINE, "--project", ".")
    assert settled()["entry"] == ["../src/mine/main.py"]
    assert "tqdm" not in settled().get("packages", ())


def test_the_tag_covers_the_build_files_of_an_editable_package(index):
    index.add("simple", wheel("editables", "0.5"))
    script = "from setuptools import setup\nsetup(name='mine', entry_points={'console_scripts': ['first=mine:main']})"
    tag = whole({"setup.py": script, "mine/__init__.py": ""})["image"]
    write({"setup.py": script.replace("first", "second")})
    assert make_here()["image"] != tag
    write({"setup.cfg": "[build_ext]\ndebug = 1\n"})
    assert make_here("--locked")["causes"] == ["drift"]


def test_the_makefile_keeps_a_mirrors_login_out_of_the_images_history():
    make_here(*HEADLINE)
    command = ["make", "-C", "gpu-env", "build", "ENGINE=true", "APT_MIRROR=http://me:hunter2@mirror.invalid"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert "hunter2" not in done.stdout + done.stderr


def test_the_tag_of_a_whole_project_covers_what_is_compiled(index):
    index.add("simple", wheel("editables", "0.5"))
    script = "from setuptools import Extension, setup\nsetup(name='mine', ext_modules=[Extension('a', ['a.c'])])"
    made = whole({"setup.py": script, "a.c": "", "mine/__init__.py": ""})
    assert made["exit"] == 0, made["text"]
    write({"mine/__init__.py": "# edited"})
    assert make_here("--locked")["exit"] == 0
    write({"a.c": "// edited"})
    assert make_here("--locked")["causes"] == ["drift"]


def test_no_generated_file_builds_a_whole_project_from_its_own_folder():
    whole({}, "--with", "compose", "--with", "devcontainer")
    assert "build" not in yaml.safe_load(Path("gpu-env/compose.yaml").read_text())["services"]["train"]
    assert "build" not in json.loads(Path("gpu-env/.devcontainer/devcontainer.json").read_text())
    assert Path("gpu-env/Dockerfile.dockerignore").read_text().endswith("\n*\n")
    for name, text in contents("gpu-env/context").items():
        ast.parse(text, name, feature_version=(3, 7)) if name.endswith(".py") else json.loads(text)


def test_both_pipelines_build_from_the_copy_and_are_no_drift_themselves(tmp_path):
    commit("2026-10-01", PROJECT)
    with_settings("source = true")
    github, gitlab = (
        yaml.safe_load(Path(write_pipeline(system, Path("gpu-env"), False)).read_text())
        for system in ("github", "gitlab")
    )
    assert make_here("--locked")["exit"] == 0
    job, given = github["jobs"]["build"], {**os.environ, "TMPDIR": str(tmp_path), "GITHUB_ENV": "/dev/stdout"}
    step = next(step["run"] for step in job["steps"] if "CONTEXT=" in step.get("run", ""))
    context = shell("bash", "-ec", step, env=given | {"ENVIRONMENT": "gpu-env"}).strip().removeprefix("CONTEXT=")
    assert Path(context, job["strategy"]["matrix"]["include"][0]["dockerfile"]).is_file()
    shutil.rmtree(context)
    job = gitlab["envbuild-build-1"]
    step = next(line for line in job["script"] if line.startswith("CONTEXT="))
    shell("sh", "-ec", f'{step}; test -f "$CONTEXT/$DOCKERFILE"', env=given | job["variables"])
