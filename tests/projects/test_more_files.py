"""Locks, Pipfiles, Dockerfiles, workspaces and dynamic tables."""

import json
from pathlib import Path

import pytest

from envbuild.core.errors import BadInput
from envbuild.core.versions import admits_python
from envbuild.projects.normalise import normalise
from envbuild.projects.poetry import poetry_range
from envbuild.projects.read import read_project
from envbuild.stack.request import Request
from tests.support.projects import write


@pytest.fixture
def read(matrix):
    def files(written, **options):
        write(written)
        return read_project(Request(requirements=(f"../{next(iter(written))}",), **options), Path("gpu-env"), matrix)

    return files


def lines(dependencies):
    return [str(one.requirement).replace(" ", "") for one in dependencies]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("uv.lock", 'source = { git = "https://host/a?branch=main#abc" }'),
        ("poetry.lock", 'source = { type = "git", url = "https://host/a", resolved_reference = "abc" }'),
    ],
)
def test_a_lock_gives_releases_and_commits(name, source, read, matrix):
    lock = f'[[package]]\nname = "a"\nversion = "1"\n{source}\n[[package]]\nname = "b"\nversion = "2+cpu"\n'
    project = read({name: lock, "pyproject.toml": '[project]\ndependencies = ["a @ git+https://host/a@main", "b"]'})
    assert lines(project.locked) == ["b==2+cpu"]
    assert lines(normalise(project, Request(), "x86_64", matrix).packages) == ["a@git+https://host/a@abc", "b"]


def test_pylock_with_its_extras(read, matrix):
    text = 'extras = ["x", "y"]\n' + "".join(
        f'[[packages]]\nname = "{name}"\nversion = "1"\nmarker = "\'{name}\' in extras"\n' for name in "xy"
    )
    project = read({"pylock.toml": text}, extra=("x",))
    assert [one.name for one in normalise(project, Request(), "x86_64", matrix).packages] == ["x"]


def test_pipenv(read):
    text = '[packages]\na = "*"\nb = { version = ">1", extras = ["x"] }\n[dev-packages]\nc = "1.0"\n'
    project = read({"Pipfile": text + '[requires]\npython_version = "3.9"'}, group=("dev",))
    assert (lines(project.requirements), project.python) == (["a", "b[x]>1", "c==1.0"], ("==3.9.*",))
    lock = {"default": {"a": {"version": "==1"}, "b": {"git": "https://host/b", "ref": "abc"}}, "develop": {"c": {}}}
    assert lines(read({"Pipfile.lock": json.dumps(lock)}).requirements) == ["a==1", "b@git+https://host/b@abc"]


def test_a_dockerfile(read):
    text = """\
ARG TAG=1.13.1-cuda11.6-cudnn8-runtime
FROM pytorch/pytorch:${TAG}
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \\
    # why
    libgl1-mesa-glx vim ffmpeg=7:4.2 openjdk-8-jdk && rm -rf /var/lib/apt/lists/*
RUN python3 -m pip install -U pip "a>=1,<2" 'b; os_name == "posix"' -r /app/deps/r.txt $UNKNOWN > /dev/null
RUN git clone https://host/x && pip install -e ./x; echo "pip install nothing"
RUN <<EOF
conda install -y -c conda-forge scipy=1.9
EOF
"""
    project = read({"docker/Dockerfile": text, "deps/r.txt": "c\n"})
    assert lines(project.requirements) == ["a<2,>=1", 'b;os_name=="posix"', "c", "scipy==1.9.*", "torch==1.13.1.*"]
    assert project.system == ("libgl1", "ffmpeg")
    assert project.missing_tools == (("openjdk-8-jdk", "docker/Dockerfile:3"),)
    assert [word in " ".join(project.notes) for word in ("$UNKNOWN", "./x")] == [True, True]


def test_a_uv_workspace(read):
    root = '[project]\nname = "top"\ndependencies = ["lib[x]"]\n[tool.uv.workspace]\nmembers = ["libs/*"]\n'
    member = '[project]\nname = "{}"\ndependencies = ["a"]\noptional-dependencies = {{ x = ["b"], y = ["c"] }}\n'
    files = {"pyproject.toml": root + "[tool.uv.sources]\nlib = { workspace = true }"}
    project = read(files | {f"libs/{name}/pyproject.toml": member.format(name) for name in ("lib", "unused")})
    assert lines(project.requirements) == ["a", "b"]
    assert [local.path for local in project.locals] == ["../libs/lib"]


@pytest.mark.parametrize(
    "table",
    [
        '[tool.setuptools.dynamic]\ndependencies.file = "a.txt"\noptional-dependencies.gpu.file = ["b.txt"]',
        '[tool.hatch.metadata.hooks.requirements_txt]\nfiles = ["a.txt"]\noptional-dependencies.gpu = ["b.txt"]',
    ],
)
def test_dynamic_tables(table, read):
    files = {
        "pyproject.toml": f'[project]\nname = "x"\ndynamic = ["dependencies"]\n{table}',
        "a.txt": "a",
        "b.txt": "b",
    }
    assert lines(read(files, extra=("gpu",)).requirements) == ["a", "b"]


def test_setup_files_with_their_extras(read):
    script = "A = ['a']\nB = ['b']\nE = {'gpu': B + ['x[more]'], 'more': ['c']}\n"
    script += "setup(name='x', install_requires=A, extras_require=E)"
    assert lines(read({"setup.py": script}, extra=("gpu",)).requirements) == ["a", "b", "c"]
    settings = "[metadata]\nname = x\n[options]\ninstall_requires =\n a\n[options.extras_require]\ngpu = b\n"
    assert lines(read({"other/setup.cfg": settings}, extra=("gpu",)).requirements) == ["a", "b"]


def test_a_list_that_is_added_to_is_not_taken_as_it_was_first_written(read):
    project = read({"setup.py": "A = ['a']\nA.append('b')\nsetup(name='x', install_requires=A)"})
    assert not project.requirements
    assert "computes" in project.notes[0]


def test_both_tables_of_a_group_count(read):
    text = '[project]\nname = "x"\n[dependency-groups]\ndev = ["a"]\n[tool.uv]\ndev-dependencies = ["b"]\n'
    assert lines(read({"pyproject.toml": text}, group=("dev",)).requirements) == ["a", "b"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [(">=3.10,<3.12 || >=3.13", ">=3.10,!=3.12.*"), ("^1.26 || ^2", ">=1.26,<3"), ("^1 || ^3", ">=1,!=2.*,<4")],
)
def test_poetrys_alternatives(written, meant):
    assert poetry_range(written) == meant


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"uv.lock": "package = 1", "pyproject.toml": ""}, "not as its tool writes it"),
        ({"poetry.lock": ""}, "pyproject.toml, named in poetry.lock"),
        ({"Pipfile.lock": "{"}, "not valid JSON"),
        ({"Pipfile.lock": "[]"}, "not as its tool writes it"),
        ({"p.toml": '[dependency-groups]\na = [{include-group = "a"}]'}, "includes itself|as the standard says"),
    ],
)
def test_bad_files(files, told, read):
    with pytest.raises(BadInput, match=told):
        read(files, group=("a",))


def test_poetrys_older_table_and_exact_python_and_condas_file_prefix(read):
    text = '[tool.poetry.dependencies]\npython = "3.10.12"\n[tool.poetry.dev-dependencies]\na = "^1"\n'
    project = read({"pyproject.toml": text}, group=("dev",))
    assert lines(project.requirements) == ["a<2,>=1"]
    assert [python for python in ("3.9", "3.10", "3.11") if admits_python(project.python[0], python)] == ["3.10"]
    files = {"e.yml": "dependencies:\n- pip:\n  - -r file:requirements.txt\n", "requirements.txt": "six"}
    assert lines(read(files).requirements) == ["six"]
