from pathlib import Path

import pytest

from envbuild.core.errors import BadInput
from envbuild.projects.normalise import normalise
from envbuild.projects.project import MAX_FILE_BYTES, MAX_INCLUDE_DEPTH, MAX_REQUIREMENTS
from envbuild.projects.read import read_project
from envbuild.stack.request import Request


@pytest.fixture
def read(tmp_path, matrix):
    def files(written, **options):
        for name, content in written.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_project(
            Request(requirements=(f"../{next(iter(written))}",), **options), tmp_path / "gpu-env", matrix
        )

    return files


def lines(wishes):
    return [str(wish.requirement).replace("@ ", "@").replace(" @", "@") for wish in wishes]


def test_requirements_as_pip_reads_them(read, matrix):
    project = read(
        {
            "r.txt": "-r sub\\more.txt\n-c pins.txt\n"
            "--extra-index-url=https://download.pytorch.org/whl/cu118\n--no-binary six\n"
            "Torch==2.0.1+cu118 \\\n  --hash=sha256:00  # why\ngit+https://host/a/tool.git@v1\n"
            "https://host/x/lib-1.0-py3-none-any.whl ; python_version > '3'\ncolorama; os_name == 'nt'\n",
            "sub/more.txt": "numpy >= 1.2\n",
            "pins.txt": "six<2\n",
        }
    )
    wishes = normalise(project, Request(), "x86_64", matrix)
    assert lines(wishes.packages) == [
        "numpy>=1.2",
        "tool@git+https://host/a/tool.git@v1",
        'lib@https://host/x/lib-1.0-py3-none-any.whl ; python_version > "3"',
    ]
    assert (lines(wishes.constraints), lines(wishes.frameworks["torch"]), wishes.variant) == (
        ["six<2"],
        ["Torch==2.0.1"],
        "cu118",
    )
    assert wishes.indexes == ()
    assert any("--no-binary" in note for note in wishes.notes)


CLEAN = {
    "r.txt": "# résumé\nnumpy==1.26.4\nsix\n",
    "environment.yml": "# résumé\ndependencies:\n  - numpy==1.26.4\n  - pip:\n    - six\n",
    "pyproject.toml": '# résumé\n[project]\nname = "x"\ndependencies = [\n"numpy==1.26.4",\n"six"]\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", CLEAN)
def test_files_as_people_save_them(read, name, encoding, newline):
    saved = CLEAN[name].replace("\n", newline).encode(encoding)
    assert lines(read({f"My Dépôt/{name.upper() if newline == chr(13) else name}": saved}).requirements) == [
        "numpy==1.26.4",
        "six",
    ]


def test_pyproject_extras_and_groups(read):
    text = (
        '[project]\nname = "mine"\ndependencies = ["a"]\n[project.optional-dependencies]\n'
        'all = ["mine[Train_It]", "c"]\ntrain-it = ["b"]\nother = ["z"]\n'
        '[dependency-groups]\ndev = [{include-group = "test"}]\ntest = ["d"]\n'
        '[tool.uv.sources]\nc = { git = "https://host/c", tag = "v1" }\n'
    )
    assert lines(read({"pyproject.toml": text}, extra=("all",), group=("dev",)).requirements) == [
        "a",
        "b",
        "c@git+https://host/c@v1",
        "d",
    ]
    with pytest.raises(BadInput, match="`trian`"):
        read({"pyproject.toml": text}, extra=("trian",))


def test_poetry(read):
    project = read(
        {
            "pyproject.toml": (
                '[tool.poetry.dependencies]\npython = "^3.9"\na = "^0.2.1"\n'
                'b = { version = "~1.4", extras = ["x"] }\nc = "1.0"\n'
            )
        }
    )
    assert lines(project.requirements) == ["a<0.3,>=0.2.1", "b[x]<1.5,>=1.4", "c==1.0"]
    assert project.python == (">=3.9,<4",)


@pytest.mark.parametrize(
    ("entry", "meant"),
    [
        ("pytorch=1.12", ["torch==1.12.*"]),
        ("numpy=1.21.5=py38h_0", ["numpy==1.21.5.*"]),
        ("numpy >= 1.20, < 2", ["numpy<2,>=1.20"]),
        ("scipy >=1.5, <2", ["scipy<2,>=1.5"]),
        ("conda-forge::py-opencv", ["opencv-python-headless"]),
        ("pandas 1.3.*", ["pandas==1.3.*"]),
        ("librosa", ["librosa"]),
        ("tensorflow-gpu==2.4.1", ["tensorflow==2.4.1"]),
        ("_libgcc_mutex=0.1=main", []),
        ("jpeg=9e=h7f8", []),
        ("a=1|2", []),
    ],
)
def test_conda_entries(read, entry, meant):
    project = read({"e.yml": f"dependencies:\n- {entry}\n"})
    assert lines(project.requirements) == meant
    assert meant or entry in project.notes[0]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"r.txt": "six\nnumpy=1.2\n"}, "r.txt:2"),
        ({"r.txt": "-r r.txt\n"}, "includes itself"),
        ({"r.txt": "-r gone.txt\n"}, "gone.txt, named in r.txt"),
        ({"r.txt": "-i https://${NOT_SET_ANYWHERE}@host/\n"}, "not set"),
        ({"r.txt": "x @ https://me:hunter2@host/ a b\n"}, "https://host/"),
        ({"e.yml": "dependencies: [\n"}, "not valid YAML"),
        ({"pyproject.toml": "[project]\nname='x'\ndependencies = 3\n"}, "list"),
        ({f"{n}.txt": f"-r {n + 1}.txt" for n in range(MAX_INCLUDE_DEPTH + 2)}, "files deep"),
        ({"r.txt": "x @ https://host/x.whl?X-Amz-Signature=hunter2\n"}, "credential"),
        ({"r.txt": "./a\n", "a/setup.py": "setup(name='a; touch b')"}, "not a package name"),
        ({"r.txt": "./a\n", "a/pyproject.toml": "project = 1"}, "standards"),
        ({"e.yml": "dependencies:\n" + "- " * 1_000_000}, "nested"),
        ({"e.yml": "dependencies:\n- a" + " " * 1_000_000 + "b"}, "characters"),
        ({"e.yml": "dependencies:\n" + "- zlib\n" * 1_000_000}, "entries"),
        ({"p.toml": "[project]\ndependencies = ['a']\n[tool.uv.sources]\na = {workspace = true}"}, "workspace"),
        ({"r.txt": "six\n" * (MAX_REQUIREMENTS + 1)}, "more than"),
        ({"r.txt": b"#" * (MAX_FILE_BYTES + 1)}, "larger than"),
    ],
)
def test_bad_files_and_limits(read, written, said):
    with pytest.raises(BadInput, match=said) as caught:
        read(written)
    assert "hunter2" not in caught.value.finding.text()


def test_a_file_included_many_ways_is_read_once(read):
    chain = {f"{n}.txt": f"-r {n + 1}.txt\n-r {n + 1}.txt\n" for n in range(25)}
    assert lines(read({**chain, "25.txt": "six"}).requirements) == ["six"]


def test_a_setup_script_is_read_and_not_run(read, tmp_path):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')\nNEEDS = ['six']\n"
    script += "setup(name='x', install_requires=NEEDS, ext_modules=[CUDAExtension()])"
    project = read({"r.txt": "./ext\n", "ext/setup.py": script})
    assert lines(project.requirements) == ["six"]
    assert project.locals[0].cuda
    assert not Path(tmp_path, "ran").exists()


@pytest.mark.parametrize("start", ["utf-8", "utf-8-sig"])
def test_a_file_that_powershell_appended_to(read, start):
    assert lines(read({"r.txt": "numpy\r\n".encode(start) + "six\r\n".encode("utf-16-le")}).requirements) == [
        "numpy",
        "six",
    ]


def test_poetrys_extras_and_platforms(read, matrix):
    text = (
        '[tool.poetry.dependencies]\nA_b = { version = "^1.0", optional = true }\n'
        'c = { version = "*", optional = true }\n'
        'd = { git = "https://host/d", platform = "win32" }\n[tool.poetry.extras]\ntrain = ["a-b"]\n'
    )
    assert lines(normalise(read({"pyproject.toml": text}, extra=("train",)), Request(), "x86_64", matrix).packages) == [
        "a-b<2,>=1.0"
    ]


def test_a_uv_source_keeps_the_extras_and_marker_of_its_requirement(read):
    text = (
        "[project]\ndependencies = [\"a[x]>1; os_name == 'nt'\"]\n[tool.uv.sources]\na = { git = 'https://host/a' }\n"
    )
    assert lines(read({"pyproject.toml": text}).requirements) == ['a[x]@git+https://host/a ; os_name == "nt"']


def test_groups_that_include_one_another_without_end_are_refused(read):
    groups = "".join(f'g{n} = [{{include-group = "g{n + 1}"}}]\n' for n in range(3000))
    with pytest.raises(BadInput, match="too deeply"):
        read({"pyproject.toml": f"[dependency-groups]\n{groups}"}, group=("g0",))


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("p.toml", "[project]\nname =\xa0'a'", "Line 2 has a no-break space"),
        ("p.toml", "[project]\nname = \u201ca\u201d", "Line 2 has curly quotes"),
        ("p.toml", '[project]\nreadme = "docs\\index.md"', "Line 2 has a backslash"),
        ("e.yml", "```yaml\ndependencies: [a]\n```", "Line 1 is a Markdown fence"),
        ("e.yml", "dependencies:\n<<<<<<< HEAD\n- a\n=======\n", "Line 2 starts a merge conflict"),
    ],
)
def test_what_is_hard_to_see_is_named(read, name, text, said):
    with pytest.raises(BadInput) as caught:
        read({name: text})
    assert said in caught.value.finding.fix


def test_a_named_index_in_pyproject_gets_its_login_from_uvs_variables(read, matrix, monkeypatch):
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", "a/b")
    project = read({"p.toml": '[project]\nname = "a"\n[[tool.uv.index]]\nname = "my-corp"\nurl = "https://host/"\n'})
    assert project.urls() == ("https://:a%2Fb@host/",)
    assert normalise(project, Request(), "x86_64", matrix).indexes == ("https://host/",)
