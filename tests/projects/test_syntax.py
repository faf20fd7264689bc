"""Code for any Python, and notebooks."""

import json
from pathlib import Path

import pytest

from envbuild.projects.source_file import read_source
from envbuild.projects.syntax import syntax_in
from envbuild.suite.entries import Entry, try_entry
from envbuild.suite.notebook import as_script
from tests.support.making import pins
from tests.support.projects import commit, make, settled
from tests.support.running import needs_git


@pytest.mark.parametrize(
    ("text", "pythons"),
    [
        ('print "hi"', "<3"),
        ("if (n := 1): pass", ">=3.8"),
        ("def f(a, /): pass", ">=3.8"),
        ('f"{a=}"', ">=3.8"),
        ("match a:\n    case 1: pass", ">=3.10"),
        ("try: pass\nexcept* OSError: pass", ">=3.11"),
        ("type A = int", ">=3.12"),
        ("def f[T](a: T): pass", ">=3.12"),
        ('f"{a["b"]}"', ">=3.12"),
        ("f'{\"\\n\".join(a)}'", ">=3.12"),
        ('a = t"{b}"', ">=3.14"),
        ('print ("hi"), 1\nprint("print x")\n# print "hi"', None),
        ("f'{a:=5} {a:=^5} {a==b} {c[\"d\"]}\\n'\nf'''{a['b']}'''\nf'it\\'s {a}' 'b'", None),
        ("match = 1\ncase = 2\ntype(a).b = 3\nx = a, b / c\n'''\nmatch a:\n    case 1: pass'''", None),
    ],
)
def test_the_pythons_that_a_file_needs(text, pythons, matrix):
    found = [used.syntax.pythons for used in syntax_in(text.encode(), matrix.imports.syntax)]
    assert found == ([pythons] if pythons else [])


@pytest.mark.parametrize(
    "text",
    [
        'print "hi", \\\n    1',
        "try:\n\tpass\nexcept OSError, error:\n        raise ValueError, 'no'",
        "a = 0777 + `b`\nx.cuda(async=True)",
        'class A[T]:\n    def f(self):\n        if f"{a["b"]}":\n            return t"{a}"',
        "!pip install a\n%cd b\nfiles = !ls",
    ],
)
def test_another_pythons_code_keeps_its_imports_and_names_and_lines(text):
    source = read_source(f"\ufeff{text}\ndef f():\n    import tensorflow as tf\n    tf.Session()\n".encode())
    assert "tensorflow.Session" in source.uses
    assert source.imports[0].line == text.count("\n") + 3


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]})


NOTEBOOK = notebook(
    "%pip install -q torch==2.1.2 tqdm",
    "%%bash\nimport nothing",
    "from google.colab import drive\nimport torch, yaml\nrest = (1\n% 2)",
    "loss.backward()",
)


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.encode("utf-8-sig").replace(b"\\n", b"\\r\\n")])
def test_a_notebook_as_a_script(saved):
    assert [imported.module for imported in read_source(as_script(saved(NOTEBOOK)).encode()).imports] == [
        "torch",
        "yaml",
    ]


def test_a_notebooks_imports_are_tried():
    Path("a.ipynb").write_text(notebook("!ls\nimport json\nopen('made', 'w')", "import absent"))
    assert try_entry(Entry("a.ipynb"), Path.cwd(), contained=True).module == "absent"
    assert not Path("made").exists()


@needs_git
def test_a_notebook_is_the_entry_and_the_list_of_packages(dated):
    commit("2026-03-01", {"Train.ipynb": NOTEBOOK})
    assert make()["verdict"] == "ok"
    assert settled()["entry"] == ["../Train.ipynb"]
    assert pins()["torch"] == "2.1.2"
    assert {"tqdm", "pyyaml"} <= pins().keys()


@needs_git
def test_syntax_sets_the_floor_and_a_python_below_it_fails(dated):
    commit("2023-01-01", {"train.py": "import torch\nmatch 1:\n    case 1: pass", "requirements.txt": "torch"})
    assert make()["plan"]["python"] == "3.10"
    assert "train.py:2 uses match, which needs Python >=3.10" in make("--python", "3.9")["text"]


@needs_git
def test_python_2_is_called_by_its_name(dated):
    commit("2023-01-01", {"train.py": "import torch\nprint 'hi'", "requirements.txt": "torch"})
    made = make()
    assert (made["verdict"], made["causes"]) == ("fail", ["python-mismatch"])
    assert "this is Python 2 code" in made["text"]
