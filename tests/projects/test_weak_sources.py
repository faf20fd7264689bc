"""READMEs, pixi, and the files that were once passed over."""

from pathlib import Path

import pytest

from envbuild.projects.discover import find_files
from envbuild.projects.read import read_project
from envbuild.projects.tree import MAX_WITHOUT_CODE, read_tree
from envbuild.stack.request import Request
from tests.support.index import wheel
from tests.support.making import pins
from tests.support.projects import TRAINS, commit, make, said, write
from tests.support.running import needs_git, result
from tests.support.settling import assert_settled

README = """# Mine
We pip install everything below with care.
```
conda create -n mine python=3.10 numpy=1.23 -c conda-forge
$ pip install torch==2.1.2 \\
    "tqdm>=4" -r more.txt  # and no more
pip install torch==1.13.1 git+https://example.invalid/a.git .
pip install inside -i https://example.invalid/simple
```
Optionally, for speed:
```
pip install flash-attn
```
Then run `pip install rare`.
"""
PIXI = """[workspace]
channels = ["conda-forge"]
[dependencies]
python = "3.11.*"
numpy = ">=1.26"
[target.win-64.dependencies]
pywin32 = "*"
[pypi-dependencies]
tqdm = { version = ">=4", extras = ["a"] }
[feature.cuda.target.linux-64.dependencies]
pytorch = "2.1.*"
[feature.test.dependencies]
pytest = "*"
[environments]
cuda = { features = ["cuda"] }
test = ["test"]
"""
PIXI_LOCK = """version: 6
environments:
  cuda:
    packages:
      linux-64:
      - conda: https://example.invalid/linux-64/python-3.11.9-h1_0.conda
      - conda: https://example.invalid/linux-64/pytorch-2.1.2-cuda120_0.conda
      - conda: https://example.invalid/linux-64/readline-8.2-h1_0.conda
      - pypi: https://example.invalid/tqdm-4.66.0-py3-none-any.whl
      osx-arm64:
      - conda: https://example.invalid/osx-arm64/pytorch-2.1.0-cpu_0.conda
packages:
- pypi: https://example.invalid/tqdm-4.66.0-py3-none-any.whl
  name: tqdm
  version: 4.66.0
"""
AS_SAVED = [
    lambda name, text: (name, text.encode()),
    lambda name, text: (name.upper(), text.replace("\n", "\r\n").encode("utf-8-sig")),
]


def tree():
    return read_tree(Path.cwd(), Path.cwd() / "gpu-env")


def found_and_read(matrix, **options):
    files = tuple(f"../{path}" for path in find_files(tree(), [], matrix).used)
    return read_project(Request(requirements=files, **options), Path("gpu-env"), matrix)


def lines(dependencies):
    return sorted(str(dependency.requirement) for dependency in dependencies)


@pytest.mark.parametrize("saved", AS_SAVED)
def test_a_readme_alone(saved, matrix):
    name, data = saved("readme.md", README)
    Path(name).write_bytes(data)
    project = found_and_read(matrix)
    assert lines(project.requirements) == ["numpy==1.23.*", "rare", "torch==2.1.2", "tqdm>=4"]
    assert (project.python, project.python_hint) == ((), "3.10")


@pytest.mark.parametrize("saved", AS_SAVED)
def test_pixi(saved, matrix):
    name, data = saved("pixi.toml", PIXI)
    Path(name).write_bytes(data)
    assert lines(found_and_read(matrix).requirements) == ["numpy>=1.26", "torch==2.1.*", "tqdm[a]>=4"]
    assert lines(found_and_read(matrix, group=("test",)).requirements) == ["numpy>=1.26", "pytest", "tqdm[a]>=4"]


def test_pixis_lock(matrix):
    write({"pixi.toml": PIXI, "pixi.lock": PIXI_LOCK})
    assert lines(found_and_read(matrix).locked) == ["torch==2.1.2", "tqdm==4.66.0"]


@pytest.mark.parametrize(
    ("name", "is_read"),
    [("swin_env.yml", True), ("Requirements.txt", True), ("env-input.yml", True), ("environment_win64.yml", False)],
)
def test_a_files_name(name, is_read, matrix):
    write({name: "dependencies:\n- torch"})
    assert find_files(tree(), [], matrix).used == ([name] if is_read else [])


def test_a_package_with_many_images_is_code_and_a_pointer_is_named():
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    write({f"data/{number}.png": "" for number in range(3 * MAX_WITHOUT_CODE)})
    write({"data/__init__.py": "", "data/sets.py": "", "model.pt": pointer})
    assert tree().code == ["data/__init__.py", "data/sets.py"]
    assert tree().pointers == ["model.pt"]


@needs_git
def test_a_readme_adds_only_what_the_code_imports(dated, index):
    holder = wheel("py-shapes", "1.0", files={"polygons/__init__.py": ""})
    index.add("simple", wheel("rare", "1.0"), wheel("unused", "1.0"), holder, on="2024-01-01")
    files = {"README.md": "    pip install unused rare py-shapes", "requirements.txt": "torch"}
    commit("2026-03-01", {"train.py": TRAINS.format("import rare, polygons"), **files})
    assert make()["verdict"] == "ok"
    assert {"rare", "py-shapes"} <= pins().keys()
    assert "unused" not in pins()
    assert result("make", "--locked")["exit"] == 0


@needs_git
def test_a_placeholder_keeps_its_name_only_in_a_file_that_was_found(dated):
    commit("2026-03-01", {"train.py": TRAINS.format(""), "requirements.txt": "torch\ntqdm==<version>\nand so on\n"})
    assert make("-r", "requirements.txt", "--out", "given")["exit"] == 2
    made = make()
    assert "tqdm" in pins()
    assert "requirements.txt:2: the version of tqdm cannot be read" in said(made)
    assert result("make", "--locked")["exit"] == 0


@needs_git
def test_a_colab_export_installs_by_its_shell_lines(dated, index):
    index.add("simple", wheel("rare-tool", "1.0", files={"rare.py": ""}), on="2024-01-01")
    commit(
        "2024-06-01", {"train.py": "!pip install -q rare-tool\n# pip install absent\n" + TRAINS.format("import rare")}
    )
    assert make()["causes"] == []
    assert pins()["rare-tool"] == "1.0"


@needs_git
@pytest.mark.parametrize(("page", "release"), [("torch-1.13.0+cu117", "1.0"), ("torch-2.1.0+cu121", "1.0+pt113cu117")])
def test_a_page_of_wheels_for_another_stack_is_left_out(dated, index, page, release):
    index.add("simple", wheel("scatter", "1.0"), on="2024-01-01")
    index.add("pyg", wheel("scatter", "1.0+pt113cu117"))
    index.files[f"/pyg/{page}.html"] = index.page("/pyg/scatter")
    lines = f"-f {index.url}/pyg/{page}.html\ntorch==2.1.2\nscatter==1.0+pt113cu117\n"
    commit("2024-06-01", {"train.py": TRAINS.format(""), "requirements.txt": lines})
    assert make()["causes"] == []
    assert pins()["scatter"] == release
    assert_settled()


@needs_git
def test_a_module_that_the_readme_clones_is_named_as_a_manual_download(dated):
    clone = "git clone https://example.invalid/fork.git ./lib/rare"
    commit("2024-06-01", {"train.py": TRAINS.format("import rare"), "README.md": f"```\n{clone}\n```"})
    assert f"manual download, as README.md says:\n  {clone}" in make()["text"]
