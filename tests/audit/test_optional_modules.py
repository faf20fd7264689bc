"""What a package needs to start, and what only one of its modules needs. needs-12 links CUDA 12 and cuDNN 8."""

import tarfile

import pytest

from envbuild.audit.search import Loader
from envbuild.audit.verdict import audit
from envbuild.binaries.archives import read_folder, read_tar
from envbuild.core.findings import verdict
from tests.support.wheels import install, library

EXTRA = "extra.cpython-312-x86_64-linux-gnu.so"


@pytest.fixture
def audited(tmp_path, matrix):
    site = tmp_path / "site-packages"

    def run(files, name="arrays", runtime=True):
        if runtime:
            install(site, "runtime", {"libs/libcudart.so.12": library("stand-in")})
        usual = {"arrays/_core.so": library("separate"), f"arrays/{EXTRA}": library("needs-12")}
        install(site, name, {"arrays/__init__.py": "", **usual, **files})
        with tarfile.open(tmp_path / "image.tar", "w") as archive:
            archive.add(site, str(site))
        with (tmp_path / "image.tar").open("rb") as stream:
            trees = read_tar(stream), read_folder(site)
        of_image, of_folder = (audit(tree, (matrix.gpus.find("a100"),), "", Loader(), matrix) for tree in trees)
        assert of_image == of_folder
        return of_image

    return run


@pytest.mark.parametrize(
    "source",
    [
        "from arrays import _core",
        "try:\n    from . import extra\nexcept ImportError:\n    extra = None",
        "def special():\n    import arrays.extra",
        '"""Or\nimport the extra module (yourself).\n"""\nfrom ....far import extra',
    ],
)
def test_an_optional_modules_add_on_is_a_note(audited, source):
    done = audited({"arrays/__init__.py": source, "arrays/unused.py": "from . import extra"})
    assert done.findings == []
    assert done.notes == ["arrays 1.0 starts without libcudnn.so.8, which only optional modules need."]


@pytest.mark.parametrize(
    "files",
    [
        {"arrays/__init__.py": "from . import extra"},
        {"arrays/__init__.py": "from .extra import *  # all of it (really)"},
        {"arrays/__init__.py": "import os, \\\n    arrays.extra as e\n"},
        {"arrays/__init__.py": "from arrays import (\n    _core,\n    extra,\n)"},
        {"arrays/__init__.py": "from .ops import fused", "arrays/ops/fused.py": "from ..extra import run"},
        {"shim.py": "import arrays.extra"},
        {"arrays/_core.so": library("empty")},  # so that the other is its main library
    ],
)
def test_what_a_package_starts_with_must_be_there(audited, files):
    (finding,) = audited(files).findings
    assert (finding.severity, finding.message) == ("fail", "arrays 1.0 needs libcudnn.so.8, which is not installed.")


def test_an_optional_module_without_the_toolkits_own_libraries_is_a_warning(audited):
    (finding,) = audited({}, runtime=False).findings
    assert finding.severity == "warn"
    assert "libcudart.so.12" in finding.message


def test_a_framework_needs_all_of_its_libraries(audited):
    assert verdict(audited({}, "torch").findings) == "fail"


def test_an_optional_modules_cudnn_does_not_clash_with_another(audited, tmp_path):
    files = {"new/_C.so": "needs-13", "libs/libcudart.so.13": "stand-in", "libs/libcudnn.so.9": "stand-in"}
    install(tmp_path / "site-packages", "new", {path: library(name) for path, name in files.items()})
    assert audited({}).findings == []


def test_a_copy_under_another_file_name_serves_by_its_soname_once_something_links_it(audited):
    """As in torchvision 0.13, where image.so links the copy, and _C.so its soname."""
    copy = {"libs/libcudart.xy.so": library("stand-in")}
    linking = {"arrays/image.so": library("needs-12").replace(b"libcudart.so.12", b"libcudart.xy.so")}
    assert "libcudart.so.12" in audited(copy, runtime=False).findings[0].message
    assert audited(copy | linking, runtime=False).findings == []
