"""The table of names: measured from real wheels on a loopback index, extended, and looked up."""

import os
import textwrap

import pytest

from envbuild.core.errors import BadInput
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import shipped
from tests.support.index import Index, wheel
from tests.support.running import result

LAZY = """
    import sys
    from typing import TYPE_CHECKING
    _import_structure = {{"models": {names!r}}}
    if TYPE_CHECKING:
        from .models import {imports}
    else:
        sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure)
"""
MODELS = "class Bert:\n    pass\nclass Elmo:\n    pass\n"
RELEASES = {
    "1.0": {
        "__init__": "from ._core import *\nimport os\nraise SystemExit('a wheel is never run')",
        "_core": """
            __all__ = ["ANTIALIAS", "Font", "Bold", "Options", "load", "resize"]
            from dataclasses import dataclass
            ANTIALIAS = 1
            class Font:
                def __init__(self, size, gpus=0): ...
                def getsize(self): ...
                def width(self): ...
            class Bold(Font): ...
            @dataclass
            class Options:
                strategy: str = ""
                steps: int = 1
            def load(path) -> Font: ...
            def resize(image, filter=None): ...
        """,
        "helpers": "def blur(image, radius, edge): ...",
        "served": "OLD = 1\nGONE = 2",
        "open": "OLD = 1",
        "lazy/__init__": LAZY.format(names=["Bert", "Elmo"], imports="Bert, Elmo"),
        "lazy/models": MODELS,
    },
    "2.0": {
        "__init__": "from ._core import *",
        "_core": """
            __all__ = ["Resampling", "Font", "Bold", "Options", "load", "resize"]
            from dataclasses import dataclass
            class Resampling: ...
            class Font:
                def __init__(self, size):
                    self.width = size
            class Bold(Font): ...
            @dataclass
            class Options:
                steps: int = 1
            def load(path) -> Font: ...
            def resize(image, **options): ...
        """,
        "filters": "def blur(image, radius, edge): ...",
        "helpers": "PAD = 1",
        "served": """
            def __getattr__(name):
                if name in ("OLD",):
                    return 1
                raise AttributeError(name)
        """,
        "open": "def __getattr__(name):\n    return getattr(other, name)",
        "lazy/__init__": LAZY.format(names=["Bert"], imports="Bert"),
        "lazy/models": MODELS,
    },
}


def canvas(number):
    files = {f"canvas/{path}.py": textwrap.dedent(text) for path, text in RELEASES[f"{number[0]}.0"].items()}
    if number == "2.1":
        del files["canvas/filters.py"]
    return wheel("canvas", number, files=files)


def refresh(index, folder):
    folder.mkdir(exist_ok=True)
    (folder / "names.toml").write_text('package = [{ name = "canvas", modules = "canvas", oldest = "1.0" }]')
    variables = {"UV_DEFAULT_INDEX": f"{index.url}/simple"}
    return result("matrix", "refresh", "--names", "canvas", "--into", folder, env=variables)


def names_in(folder):
    return Matrix([shipped("matrices"), folder]).names


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    index, folder = Index(), tmp_path_factory.mktemp("names")
    index.add("simple", *map(canvas, ["1.0", "1.1", "2.0", "2.1"]))
    refresh(index, folder)
    index.close()
    return names_in(folder)


@pytest.mark.parametrize(
    ("path", "keyword"),
    [
        ("canvas.ANTIALIAS", ""),
        ("canvas.Font.getsize", ""),
        ("canvas.Bold.getsize", ""),
        ("canvas.load().getsize", ""),
        ("canvas.Font", "gpus"),
        ("canvas.Bold", "gpus"),
        ("canvas.Options", "strategy"),
        ("canvas.served.GONE", ""),
        ("canvas.lazy.Elmo", ""),
        ("canvas.lazy.Elmo.from_pretrained", ""),
    ],
)
def test_a_name_that_went(measured, path, keyword):
    name = measured.find(path, keyword)
    assert name.last_with == "1.1"
    assert name.removed_in == "2.0"


@pytest.mark.parametrize(
    ("path", "keyword"),
    [
        ("canvas.Font", "size"),
        ("canvas.Font.width", ""),  # now set on the instance
        ("canvas.resize", "filter"),  # it takes any keyword
        ("canvas.served.OLD", ""),
        ("canvas.open.OLD", ""),  # its `__getattr__` may serve anything
        ("canvas.lazy.Bert", ""),
        ("canvas.os", ""),
        ("elsewhere.ANTIALIAS", ""),
    ],
)
def test_a_name_that_no_release_is_known_to_lack(measured, path, keyword):
    assert measured.find(path, keyword) is None


def test_a_name_that_came(measured):
    name = measured.find("canvas.Resampling")
    assert name.added_in == "2.0"
    assert name.is_missing_from("1.1")
    assert not name.is_missing_from("3.0")


def test_a_name_that_only_moved(measured):
    assert measured.find("canvas.helpers.blur").moved_to == "canvas.filters.blur"


def test_a_refresh_reads_only_new_releases_and_gives_the_same_rows(index, tmp_path, measured):
    index.add("simple", canvas("1.0"), canvas("1.1"))
    refresh(index, tmp_path)
    for number in ("2.0", "2.1"):
        index.add("simple", canvas(number))
        index.requests.clear()
        refresh(index, tmp_path)
        assert not any("canvas-1.0" in path for path in index.requests)
    assert list(names_in(tmp_path).table("canvas").rows()) == list(measured.table("canvas").rows())
    index.requests.clear()
    refresh(index, tmp_path)
    assert index.requests == ["/simple/canvas/"]


def test_a_wheel_that_cannot_be_read_leaves_the_table_as_it_was(index, tmp_path):
    index.add("simple", canvas("1.0"), canvas("2.0"))
    refresh(index, tmp_path)
    index.add("simple", ("canvas-2.1-py3-none-any.whl", b"not a zip file"))
    assert refresh(index, tmp_path)["causes"] == ["not-measured"]
    assert names_in(tmp_path).table("canvas").releases == ["1.0", "2.0"]


def test_a_package_with_no_row_is_refused(tmp_path):
    assert result("matrix", "refresh", "--names", "canvas", "--into", tmp_path)["exit"] == 2


def test_a_damaged_table_is_named(tmp_path):
    (tmp_path / "measured/names").mkdir(parents=True)
    (tmp_path / "measured/names/pillow.txt").write_text("<<<<<<< ours\n")
    with pytest.raises(BadInput, match=r"pillow\.txt"):
        names_in(tmp_path).find("PIL.Image.ANTIALIAS")


@pytest.mark.parametrize(
    ("path", "keyword", "removed_in"),
    [
        ("PIL.Image.ANTIALIAS", "", "10.0.0"),
        ("pytorch_lightning.Trainer", "gpus", "2.0.0"),
        ("huggingface_hub.cached_download", "", "0.26.0"),
        ("numpy.asscalar", "", "1.23.0"),
        ("pandas.DataFrame.append", "", "2.0.0"),
        ("torch._six", "", "2.0.0"),
        ("torchvision.transforms.functional_tensor", "", "0.17.0"),
        ("tensorflow.contrib.slim", "", "2.0.0"),
        ("tensorflow.Session", "", "2.0.0"),
        ("transformers.AdamW", "", "4.50.0"),
        ("jax.random.KeyArray", "", "0.4.24"),
        ("moviepy.editor", "", "2.0.0"),
        ("openai.error", "", "1.0.0"),
        ("pkg_resources", "", "82.0.0"),
    ],
)
def test_the_shipped_table_has_the_well_known_removals(matrix, path, keyword, removed_in):
    name = matrix.names.find(path, keyword)
    assert name.removed_in == removed_in
    assert name.is_missing_from(removed_in)


def test_every_package_has_a_table_and_the_whole_is_small(matrix):
    sizes = {path.stem: os.path.getsize(path) for path in (shipped("matrices") / "measured/names").iterdir()}
    assert sizes.keys() == matrix.names.packages.keys()
    assert sum(sizes.values()) < 3_000_000
