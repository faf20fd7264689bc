"""A whole project's folder as b497ebd wrote it, with all that it inferred and learned in envbuild.toml."""

import shutil

import pytest

from tests.support.making import make_here, pins
from tests.support.projects import TRAINS, commit, config
from tests.support.running import FIXTURES, needs_git, result, run
from tests.support.settling import assert_settled, moved

pytestmark = [needs_git, pytest.mark.usefixtures("project")]
FOLDER = FIXTURES / "released/whole-project"
FILES = {"train.py": TRAINS.format("import einops"), "requirements.txt": "torch==1.12.1\npandas==2.0.3\nrich\n"}


@pytest.fixture(autouse=True)
def released(project):
    commit("2024-06-01", FILES)
    shutil.copytree(FOLDER, "gpu-env")


def test_it_keeps_its_pins_its_date_and_what_mend_learned():
    made = make_here()
    assert (made["causes"], made["moved"], pins()) == (["pin-moved"], [], pins(FOLDER))
    assert list(config()["reasons"]) == ["as_of = 2024-06-01", "constraints = rich<=13.0.0"]
    assert not {"entry", "requirements", "packages", "overrides", "framework"} & set(config())
    assert_settled()


def test_it_is_not_taken_for_edited_before_it_is_made_again():
    assert "request differs" not in make_here("--locked")["text"]
    assert "drift" not in run("run", "--dry-run", "--", "true").stderr
    assert result("why", "einops")["required_by"][0]["text"] == "train.py:2 imports einops"


def test_what_it_inferred_is_not_taken_for_the_persons():
    commit("2026-12-01", {"train.py": TRAINS.format("")})
    changes = moved(make_here("--gpu", "v100"))
    assert (changes["torch"], changes["einops"]) == ("1.12.1", None)
