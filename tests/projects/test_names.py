"""The names that a project's entry reaches, and the releases that they call for."""

import textwrap

import pytest

from envbuild.projects.code import Code
from envbuild.projects.name_ranges import better_ranges, missing_from, name_removed, needed_names
from envbuild.projects.reached_names import reached_names
from envbuild.projects.tree import read_tree
from tests.support.projects import write

PIL = "import PIL\nfrom PIL import Image, ImageFont\n"


@pytest.fixture
def needed(tmp_path, matrix):
    def read(train, **others):
        write({f"{name}.py": textwrap.dedent(text) for name, text in {"train": train, **others}.items()}, tmp_path)
        code = Code(read_tree(tmp_path, tmp_path / "gpu-env"), matrix.imports)
        return needed_names(reached_names(code, ["train.py"]), matrix.names)

    return read


def lacking(needed):
    return [(str(item.name), item.is_sure) for item in missing_from(needed.get("pillow", []), "11.0.0")]


@pytest.mark.parametrize(
    "code",
    [
        "Image.ANTIALIAS",
        "from PIL.Image import ANTIALIAS as smooth",
        "import PIL.Image as picture\npicture.ANTIALIAS",
        "def resize(image, filter=Image.ANTIALIAS): ...",
        "class Resize:\n  filter = Image.ANTIALIAS",
        "class Resize:\n  filter: Image.ANTIALIAS",
        "def run():\n  Image.ANTIALIAS\nif __name__ == '__main__':\n  run()",
        "try:\n  Image.ANTIALIAS\nexcept KeyboardInterrupt:\n  pass",
        "try:\n  Image.ANTIALIAS\nexcept Exception:\n  raise",
    ],
)
def test_a_use_that_every_run_comes_to(needed, code):
    assert lacking(needed(PIL + code)) == [("PIL.Image.ANTIALIAS", True)]


@pytest.mark.parametrize(
    "code",
    [
        "if args.resize:\n  Image.ANTIALIAS",
        "if torch.cuda.is_available():\n  Image.ANTIALIAS",
        "def inner():\n  Image.ANTIALIAS\ndef outer():\n  inner()\nloader.map(outer)",
        "class Data(Dataset):\n  def load(self):\n    Image.ANTIALIAS\nData()",
        "class Data:\n  def load(self):\n    Image.ANTIALIAS\nData().load()",
        "@registry.add\ndef resize():\n  Image.ANTIALIAS",
        "resize = lambda image: image.resize(Image.ANTIALIAS)",
        "def run():\n  if done:\n    return\n  Image.ANTIALIAS\nrun()",
    ],
)
def test_a_use_that_a_run_may_come_to(needed, code):
    assert lacking(needed(PIL + code)) == [("PIL.Image.ANTIALIAS", False)]


@pytest.mark.parametrize(
    "code",
    [
        "try:\n  Image.ANTIALIAS\nexcept AttributeError:\n  pass",
        "try:\n  Image.Resampling\nexcept (ImportError, AttributeError):\n  Image.ANTIALIAS",
        "try:\n  from PIL.Image import ANTIALIAS\nexcept ImportError:\n  pass\nprint(ANTIALIAS)",
        "try:\n  import fast\n  FAST = True\nexcept ImportError:\n  FAST = False\nif not FAST:\n  Image.ANTIALIAS",
        "with contextlib.suppress(AttributeError):\n  Image.ANTIALIAS",
        "if hasattr(Image, 'ANTIALIAS'):\n  Image.ANTIALIAS",
        "filter = Image.ANTIALIAS if hasattr(Image, 'ANTIALIAS') else 1",
        "filter = hasattr(Image, 'ANTIALIAS') and Image.ANTIALIAS",
        "if Version(PIL.__version__) < Version('10'):\n  Image.ANTIALIAS",
        "major, minor = map(int, PIL.__version__.split('.')[:2])\nif major < 10:\n  Image.ANTIALIAS",
        "from compat import PILLOW_9_1\nif not PILLOW_9_1:\n  Image.ANTIALIAS",
        "def pick():\n  if hasattr(Image, 'Resampling'):\n    return 1\n  return Image.ANTIALIAS\npick()",
        "def old():\n  Image.ANTIALIAS\nif PIL.__version__ < '10':\n  old()",
        "Image.ANTIALIAS = Image.LANCZOS\nImage.ANTIALIAS",
        "setattr(Image, 'ANTIALIAS', 1)\nImage.ANTIALIAS",
        "def unused():\n  Image.ANTIALIAS",
        "class Unused(Dataset):\n  def load(self):\n    Image.ANTIALIAS",
        "class Data:\n  def unused(self):\n    Image.ANTIALIAS\nData()",
        "def resize(Image):\n  Image.ANTIALIAS\nresize(1)",
        "Image = Other()\nImage.ANTIALIAS",
        "font = ImageFont.truetype('a')\nif bitmap:\n  font = Bitmap()\nfont.getsize('a')",
        "if False:\n  Image.ANTIALIAS",
    ],
)
def test_a_use_that_decides_nothing(needed, code):
    assert lacking(needed(PIL + code)) == []


@pytest.mark.parametrize(
    "code",
    [
        "font = ImageFont.truetype('a')\nfont.getsize('a')",
        "class Label:\n  def __init__(self):\n    self.font = ImageFont.truetype('a')\n"
        "  def __call__(self):\n    self.font.getsize('a')\nLabel()",
    ],
)
def test_a_method_is_followed_through_a_variable(needed, code):
    assert [name for name, _ in lacking(needed(PIL + code))] == ["PIL.ImageFont.FreeTypeFont.getsize"]


def test_only_what_the_entry_reaches_in_other_files_counts(needed):
    helpers = """
        from PIL import Image
        def used():
            Image.ANTIALIAS
        def unused():
            import legacy
            Image.CUBIC
        if __name__ == "__main__":
            Image.LINEAR
    """
    found = needed("from helpers import used as go, unused\ngo()", helpers=helpers, legacy=PIL + "Image.NORMAL")
    assert [item.reason for item in found["pillow"]] == ["helpers.py:4 uses PIL.Image.ANTIALIAS"]


def test_the_projects_own_module_is_no_package(needed):
    assert needed("import datasets\nfrom datasets import load_metric\ndatasets.load_metric()", datasets="") == {}


def test_a_module_that_the_project_supplies_is_not_needed(needed):
    code = "import sys\nsys.modules['torch._six'] = shim\nfrom torch._six import inf"
    assert needed(code) == {}


def test_calling_an_instance_is_not_calling_its_class(needed):
    assert needed("from pytorch_lightning import Trainer\nTrainer()(gpus=1)") == {}


def test_code_that_is_nested_too_deeply_is_read_as_far_as_it_can_be(needed):
    assert lacking(needed(PIL + "Image.ANTIALIAS\nx = " + "+".join(["y"] * 900))) == [("PIL.Image.ANTIALIAS", True)]


@pytest.mark.parametrize(
    ("code", "release", "requirements"),
    [
        ("Image.ANTIALIAS", "11.0.0", ["pillow<10.0.0"]),
        ("Image.ANTIALIAS", "9.5.0", []),
        ("Image.Resampling", "8.4.0", ["pillow>=9.1.0"]),
        ("Image.ANTIALIAS\nImage.Resampling", "11.0.0", ["pillow>=9.1.0,<10.0.0"]),
        ("Image.ANTIALIAS\nImage.HAS_PATHLIB", "11.0.0", ["pillow<7.0.0", "pillow<10.0.0"]),
        ("Image.Resampling\nif old_data:\n  Image.HAS_PATHLIB", "11.0.0", []),
        ("Image.Resampling\nif old_data:\n  Image.HAS_PATHLIB", "6.2.2", ["pillow>=9.1.0"]),
    ],
)
def test_the_ranges_that_lack_less(needed, code, release, requirements):
    assert [found.requirement for found in better_ranges(needed(PIL + code)["pillow"], release)] == requirements


def test_the_list_for_porting(needed):
    code = "from huggingface_hub import cached_download"
    missing = missing_from(needed(code)["huggingface-hub"], "0.30.0")
    finding = name_removed(missing, "0.30.0", "")
    assert finding.severity == "fail"
    assert "train.py:1: huggingface_hub.cached_download, removed in 0.26.0" in finding.message


def test_an_annotation_does_not_say_which_methods_an_argument_has(needed):
    code = "import gymnasium\ndef step(env: gymnasium.vector.VectorEnv):\n  env.call('a')\nstep(1)"
    assert missing_from(needed(code).get("gymnasium", []), "1.2.0") == []
