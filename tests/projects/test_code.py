"""Reading a project's tree and code, without running anything."""

import os
from pathlib import Path

import pytest

from envbuild.measure.modules import modules_in
from envbuild.projects.code import Code
from envbuild.projects.discover import find_files
from envbuild.projects.entries import guess_entries
from envbuild.projects.source_file import Need, read_source
from envbuild.projects.tree import MAX_WITHOUT_CODE, read_tree
from tests.support.projects import write

MAIN = "if __name__ == '__main__':\n    pass\n"


def tree(files):
    write(files)
    return read_tree(Path.cwd(), Path.cwd() / "gpu-env")


def needed(files, matrix, entry="train.py"):
    reached = Code(tree(files), matrix.imports).reach([entry])
    outside = [one for one in reached.imports if not matrix.imports.is_standard(one.module)]
    return sorted(one.module for one in outside if one.need is Need.AT_START)


@pytest.mark.parametrize(
    ("text", "need"),
    [
        ("import a", Need.AT_START),
        ("class C:\n import a", Need.AT_START),
        ("try:\n import a\nexcept ImportError:\n raise SystemExit('install a')", Need.AT_START),
        ("try:\n import a\nexcept KeyError:\n pass", Need.AT_START),
        ("def f():\n import a", Need.LATER),
        ("if wanted:\n import a", Need.LATER),
        ("try:\n import a\nexcept (ImportError, OSError):\n a = None", Need.OPTIONAL),
        ("with contextlib.suppress(ImportError):\n import a", Need.OPTIONAL),
        ("if TYPE_CHECKING:\n import a", Need.OPTIONAL),
        ("if is_a_available():\n import a", Need.OPTIONAL),
        ("print 'Python 2'\nimport a", Need.AT_START),
    ],
)
def test_how_surely_an_import_runs(text, need):
    assert [(one.module, one.need) for one in read_source(text.encode()).imports] == [("a", need)]


@pytest.mark.parametrize(
    ("text", "is_used"),
    [
        ("import tensorflow as tf\ntf.contrib.slim", True),
        ("from tensorflow.contrib import slim", True),
        ("import tensorflow.compat.v1 as tf\ntf.contrib.slim", False),
        ("import tensorflow as tf\ntf = tf.compat.v1\ntf.contrib.slim", False),
        ("import tensorflow as tf\n# tf.contrib.slim\n'tf.contrib.slim'", False),
    ],
)
def test_names_are_followed_through_aliases(text, is_used):
    assert ("tensorflow.contrib.slim" in read_source(text.encode()).uses) is is_used


def test_imports_are_followed_through_the_projects_own_modules(matrix):
    files = {
        "train.py": "import os, imp, datasets, wandb, helper\nfrom pkg import sub\nfrom loose.a import b",
        "src/pkg/__init__.py": "import first\ntry:\n from . import extra\nexcept ImportError:\n pass",
        "src/pkg/sub.py": "from .deep.er import x\nimport pkg.sub",
        "src/pkg/deep/er.py": "from ..sub import y\nimport second",
        "src/pkg/extra.py": "import optional",
        "src/pkg/unused.py": "import unused",
        "datasets/__init__.py": "import third",
        "wandb/run-1/files/code.py": "",
        "lib/helper.py": "import fourth",
        "loose/a.py": "",
    }
    assert needed(files, matrix) == ["first", "fourth", "second", "third", "wandb"]


def test_a_module_of_a_package_does_not_see_its_siblings_as_packages(matrix):
    files = {"pkg/__init__.py": "", "pkg/train.py": "import datasets\nfrom pkg import x", "pkg/datasets.py": ""}
    assert needed(files, matrix, "pkg/train.py") == ["datasets"]
    assert needed({"pkg/train.py": "import datasets"}, matrix, "pkg/train.py") == []


def test_a_file_that_does_not_parse_costs_a_note(matrix):
    Path("junk.py").write_bytes(b"\0\xff" + b"(" * 100_000)
    reached = Code(tree({"train.py": "import junk, numpy"}), matrix.imports).reach(["train.py"])
    assert [one.module for one in reached.imports] == ["numpy"]
    assert "junk.py" in reached.notes[0]


def test_data_environments_and_loops_are_not_walked():
    Path("data/images").mkdir(parents=True)
    for number in range(MAX_WITHOUT_CODE + 500):
        Path(f"data/images/{number}.jpg").touch()
    Path("loop").symlink_to(".")
    Path("knot.py").symlink_to("knot.py")
    os.mkfifo("pipe.py")
    found = tree({"train.py": "", "data/prepare.py": "", "env/pyvenv.cfg": "", "env/lib/x.py": "", "gpu-env/y.py": ""})
    assert (found.code, found.heavy) == (["data/prepare.py", "train.py"], ["data/images", "env"])
    assert len(found.files) < MAX_WITHOUT_CODE + 10


@pytest.mark.parametrize(
    ("files", "entries"),
    [
        ({"train.py": MAIN, "eval.py": MAIN, "train_utils.py": "", "tests/train.py": MAIN}, ["train.py"]),
        ({"tools/train_net.py": MAIN, "examples/train.py": MAIN, "pkg/trainer.py": ""}, ["tools/train_net.py"]),
        ({"a.py": MAIN, "b.py": MAIN + "x.backward()", "README.md": "python b.py --lr 1"}, ["b.py"]),
        ({"setup.py": "", "pkg/__init__.py": "", "pkg/model.py": "", "tests/__init__.py": ""}, ["pkg/__init__.py"]),
    ],
)
def test_entries(files, entries):
    assert [one.path for one in guess_entries(tree(files)).chosen] == entries


PACKAGE = '[build-system]\nrequires = []\n[project]\nname = "x"\ndependencies = ["a"]\n'


@pytest.mark.parametrize(
    ("files", "used", "package"),
    [
        ({"poetry.lock": "", "pyproject.toml": "[tool.poetry]", "requirements.txt": ""}, ["poetry.lock"], True),
        (
            {"requirements.txt": "", "requirements-dev.txt": "", "pyproject.toml": "[tool.black]"},
            ["requirements.txt"],
            False,
        ),
        ({"pyproject.toml": PACKAGE, "requirements/base.txt": "", "Dockerfile": ""}, ["pyproject.toml"], True),
        ({"environment.yml": "dependencies:", "setup.py": "setup()"}, ["environment.yml", "setup.py"], True),
        ({"env.yaml": "dependencies:\n- pytorch", "requirements.txt": "six"}, ["env.yaml", "requirements.txt"], False),
        ({"requirements-cpu.txt": "", "requirements-gpu.txt": ""}, ["requirements-gpu.txt"], False),
        ({"env.yaml": "seed: 1", "docker/Dockerfile": "", "docs/requirements.txt": ""}, ["docker/Dockerfile"], False),
        ({"Pipfile": "", "Pipfile.lock": ""}, ["Pipfile.lock"], False),
    ],
)
def test_which_files_are_read(files, used, package, matrix):
    found = find_files(tree(files), [], matrix)
    assert (found.used, found.package) == (used, package)


def test_the_modules_of_a_wheel():
    files = ["a/__init__.py", "a/b.py", "six.py", "_c.cpython-312-x86_64-linux-gnu.so", "google/protobuf/__init__.py"]
    files += ["a.libs/libz.so.1", "a-1.dist-info/RECORD", "a-1.data/purelib/d/__init__.py", "a-1.data/scripts/e.py"]
    assert modules_in(files) == ("_c", "a", "d", "google.protobuf", "six")


def test_the_table_of_imports_is_whole_and_holds_no_everyday_name(matrix):
    table = matrix.imports
    assert {row.distribution for row in table.rows if row.source} == set(table.rules.well_known)
    assert [table.providers(name)[0] for name in ("cv2", "PIL.Image", "yaml", "google.protobuf.message")] == [
        *("opencv-python-headless", "pillow", "pyyaml", "protobuf")
    ]
    assert not any(map(table.providers, ("utils", "tests.a", "examples.imagenet", "google", "clip")))
