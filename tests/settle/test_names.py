"""The names that the code uses choose its releases, and those that the lock lacks are listed."""

import pytest

from tests.support.index import sdist, wheel
from tests.support.making import contents, make_here, pins
from tests.support.projects import TRAINS, commit, said, write
from tests.support.running import needs_git, result
from tests.support.settling import OPTIONS, add_setting, assert_settled, manifest, moved, start, uv_lock

pytestmark = [needs_git, pytest.mark.usefixtures("project")]
OLD_PILLOW = "from PIL import Image\nImage.ANTIALIAS"


@pytest.fixture(autouse=True)
def releases(project, index):
    for release, day in {"9.0.0": "2022-01-02", "9.5.0": "2023-04-01", "10.3.0": "2024-04-01"}.items():
        index.add("simple", wheel("pillow", release, files={"PIL/__init__.py": ""}), on=day)
    index.add("simple", wheel("pytorch-lightning", "1.9.5"), wheel("pytorch-lightning", "2.2.5"), on="2024-05-22")


def test_a_project_with_no_history_gets_the_releases_that_have_its_names():
    write({"train.py": TRAINS.format(f"{OLD_PILLOW}\nimport pytorch_lightning as pl\npl.Trainer(gpus=1)")})
    write({"requirements.txt": "torch\npillow\npytorch-lightning\n"})
    made = make_here("--gpu", "a100", *OPTIONS)
    assert (made["causes"], pins()["pillow"], pins()["pytorch-lightning"]) == (["date-unknown"], "9.5.0", "1.9.5")
    assert "train.py:3 uses PIL.Image.ANTIALIAS" in said(made)
    assert_settled()


def test_a_name_that_is_newer_than_the_date_raises_the_floor():
    made = start(code="from PIL import Image\nImage.Resampling.LANCZOS", day="2023-01-10")
    assert (made["verdict"], pins()["pillow"], pins()["torch"]) == ("ok", "9.5.0", "1.13.1")
    assert_settled()


def test_a_guarded_use_and_unreached_code_decide_nothing():
    guarded = "from PIL import Image\nif hasattr(Image, 'ANTIALIAS'):\n    Image.ANTIALIAS"
    made = start(code=guarded, files={"unused.py": OLD_PILLOW})
    assert (made["verdict"], pins()["pillow"]) == ("ok", "10.3.0")


def test_a_release_with_wheels_only_for_an_older_python_takes_that_python(index):
    about = {"PKG-INFO": "Metadata-Version: 2.2\nName: scipy\nVersion: 1.2.3\n", "setup.py": ""}
    old = wheel("scipy", "1.2.3", tag="cp310-cp310-manylinux2014_x86_64")
    index.add("simple", sdist("scipy", "1.2.3", about), old, wheel("scipy", "1.13.0"), on="2024-01-01")
    made = start(code="from scipy.misc import imresize")
    assert (made["verdict"], made["plan"]["python"], pins()["scipy"]) == ("ok", "3.10", "1.2.3")
    assert_settled()


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "pillow>=10\n"},
        {"pyproject.toml": manifest("torch", "pillow"), "uv.lock": uv_lock(torch="2.1.2", pillow="10.3.0")},
    ],
)
def test_a_pin_outranks_the_code_and_the_name_is_listed(files):
    made = start(code=OLD_PILLOW, files=files)
    assert (made["verdict"], made["causes"], pins()["pillow"]) == ("fail", ["name-removed"], "10.3.0")
    assert "train.py:3: PIL.Image.ANTIALIAS, removed in 10.0.0" in made["text"]
    add_setting('overrides = ["pillow<10.0.0"]')
    assert make_here()["verdict"] == "ok"


def test_a_name_that_a_run_may_never_come_to_is_a_warning():
    made = start("pillow>=10\n", code="import sys\nfrom PIL import Image\nif sys.argv[1:]:\n    Image.ANTIALIAS")
    assert (made["verdict"], made["causes"]) == ("warn", ["name-removed"])


def test_the_gpu_outranks_the_code_and_both_reasons_are_given(index):
    index.add("simple", wheel("torch", "2.8.0"), on="2025-08-06")
    assert start("torch\n", code="from torch._six import inf")["verdict"] == "ok"
    assert pins()["torch"] == "1.13.1"
    before = contents()
    refused = make_here("--gpu", "rtx5090")
    assert (refused["verdict"], refused["causes"], contents()) == ("fail", ["arch-too-new", "name-removed"], before)
    assert "train.py:2: torch._six, removed in 2.0.0" in refused["text"]
    assert make_here("--gpu", "rtx5090", "--framework", "torch==2.8.0")["causes"] == ["name-removed"]
    assert pins()["torch"] == "2.8.0"


def test_files_that_were_given_keep_their_releases_and_are_warned():
    made = start("torch\npillow\n", "-r", "requirements.txt", "--as-of", "2024-06-01", code=OLD_PILLOW)
    assert (made["verdict"], made["causes"], pins()["pillow"]) == ("warn", ["name-removed"], "10.3.0")


@pytest.mark.parametrize("upgrade", [("--upgrade", "pillow"), ("--upgrade",)])
def test_an_upgrade_lists_what_must_be_ported_and_stays_until_it_is(upgrade):
    start(code=OLD_PILLOW)
    made = make_here(*upgrade)
    assert (made["causes"], moved(made)["pillow"]) == (["name-removed"], "10.3.0")
    assert_settled()
    commit("2026-12-01", {"train.py": TRAINS.format("from PIL import Image")})
    assert make_here()["verdict"] == "ok"
    commit("2026-12-02", {"train.py": TRAINS.format(OLD_PILLOW)})
    assert moved(make_here()) == {"pillow": "9.5.0"}


def test_a_new_name_is_drift_only_if_the_lock_lacks_it(index):
    start(code="from PIL import Image")
    commit("2026-12-01", {"train.py": TRAINS.format("from PIL import Image\nImage.Resampling")})
    index.requests.clear()
    assert (make_here("--locked")["causes"], index.requests) == ([], [])
    commit("2026-12-02", {"train.py": TRAINS.format(OLD_PILLOW)})
    assert make_here("--locked")["causes"] == ["drift"]
    assert moved(make_here()) == {"pillow": "9.5.0"}


def test_why_names_the_line_that_holds_a_package():
    start(code=OLD_PILLOW, day="2023-05-01")
    assert result("why", "pillow")["held_by"][0]["text"] == "pillow<10.0.0: train.py:3 uses PIL.Image.ANTIALIAS"
