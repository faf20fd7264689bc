"""A folder follows its project from day to day."""

import shutil
from pathlib import Path

import pytest

from tests.support.index import wheel
from tests.support.making import contents, make_here, pins
from tests.support.projects import TRAINS, commit, config, said, write
from tests.support.running import needs_git, run, shell
from tests.support.settling import OPTIONS, add_setting, assert_settled, manifest, moved, start, uv_lock

pytestmark = [needs_git, pytest.mark.usefixtures("project")]
LATER = "2026-12-01"


def test_upgrading_one_package_takes_todays_release_and_moves_only_what_that_needs():
    start("pygments\nrich\ntqdm\n")
    made = make_here("--upgrade", "rich")
    assert moved(made) == {"rich": "14.2.0", "pygments": "2.20"}
    assert config()["as_of"] == "2024-06-01"
    assert_settled()
    commit(LATER, {"requirements.txt": "pygments\nrich\ntqdm\neinops\n"})
    assert moved(make_here()) == {"einops": "0.8.0"}


def test_upgrading_everything_takes_todays_releases():
    start("rich\ntqdm\n")
    made = make_here("--upgrade")
    assert {"rich": "14.2.0", "tqdm": "4.68", "torch": "2.10.0"}.items() <= moved(made).items()
    assert_settled()


def test_upgrading_the_framework_takes_its_family_along():
    start("torch\ntorchvision\ntqdm\n")
    made = make_here("--upgrade", "torch")
    assert (moved(made)["torch"], moved(made)["torchvision"], pins()["tqdm"]) == ("2.10.0", "0.25.0", "4.66")
    assert_settled()


def test_an_upgrade_takes_no_other_package_back(index):
    index.add("simple", wheel("numba", "0.1"), wheel("numba", "0.59", ["numpy<2.1"]), on="2024-02-01")
    start("numba\nnumpy\n")
    made = make_here("--upgrade", "numpy")
    assert pins()["numba"] == "0.59"
    assert "`envbuild why numpy`" in said(made)


def test_a_date_that_the_person_gave_holds_an_upgrade_and_a_floor():
    start("rich\n", "--as-of", "2024-06-01")
    made = make_here("--upgrade", "rich")
    assert made["moved"] == []
    assert "rich did not move" in said(made)
    commit(LATER, {"requirements.txt": "rich>=14\n"})
    assert make_here()["causes"] == ["pin-moved"]
    assert pins()["rich"] == "13.7.1"


def locked_project(**releases):
    lock = uv_lock(torch="2.1.2", **releases)
    return {"pyproject.toml": manifest("torch", "rich"), "uv.lock": lock}


def test_the_projects_own_lock_is_followed_past_the_date():
    start(files=locked_project(rich="13.7.1", pygments="2.17"))
    commit(LATER, locked_project(rich="14.0.0", pygments="2.19"))
    assert make_here("--locked")["causes"] == ["drift"]
    made = make_here()
    assert (made["verdict"], moved(made)) == ("ok", {"rich": "14.0.0", "pygments": "2.19"})
    assert_settled()


@pytest.mark.parametrize("upgrade", [("--upgrade", "rich"), ("--upgrade",)])
def test_an_upgrade_outranks_the_projects_lock_until_that_changes(upgrade):
    start(files=locked_project(rich="13.7.1", pygments="2.17"))
    assert make_here(*upgrade)["verdict"] == "ok"
    assert (pins()["rich"], pins()["pygments"]) == ("14.2.0", "2.20")
    assert_settled()
    commit(LATER, locked_project(rich="14.0.0", pygments="2.19"))
    assert moved(make_here()) == {"rich": "14.0.0", "pygments": "2.19"}


@pytest.mark.parametrize("is_first_run", [False, True])
def test_a_floor_past_the_date_gets_that_release_and_the_rest_keep_their_date(is_first_run):
    if is_first_run:
        made = start("rich>=14\ntqdm\neinops\n")
    else:
        start("rich\ntqdm\neinops\n")
        commit(LATER, {"requirements.txt": "rich>=14\ntqdm\neinops\n"})
        made = make_here()
    assert made["verdict"] == "ok"
    assert {"rich": "14.0.0", "pygments": "2.19", "tqdm": "4.66", "einops": "0.8.0"}.items() <= pins().items()
    assert pins()["torch"] == "2.1.2"
    assert_settled()


def test_a_floor_whose_release_needs_many_later_packages(index):
    parts = [f"part{number}" for number in range(40)]
    index.add("simple", wheel("transformers", "5.16.1"), *(wheel(part, "1") for part in parts), on="2024-05-01")
    index.add("simple", *(wheel(part, "2") for part in parts), on="2024-07-01")
    index.add("simple", wheel("transformers", "5.27.1", [f"{part}>=2" for part in parts]), on="2024-08-01")
    start("transformers\ntqdm\n")
    commit(LATER, {"requirements.txt": "transformers>=5.27.1\ntqdm\n"})
    made = make_here()
    assert (made["verdict"], moved(made)) == ("ok", {"transformers": "5.27.1", **dict.fromkeys(parts, "2")})


def test_a_hold_goes_with_the_release_that_called_for_it():
    start("pandas==2.0.3\n", "--project", ".", "--framework", "torch==2.10.0")
    assert pins()["numpy"] == "1.26.2"
    commit(LATER, {"requirements.txt": "pandas==2.3.0\nnumpy>=2\n"})
    made = make_here()
    assert (made["verdict"], pins()["pandas"], pins()["numpy"][0]) == ("ok", "2.3.0", "2")
    assert_settled()


@pytest.mark.parametrize("edit", [{"train.py": TRAINS.format("import einops")}, {"requirements.txt": "einops\n"}])
def test_a_new_import_or_a_first_dependency_file_is_drift_and_is_taken(edit):
    start()
    commit(LATER, edit)
    before = contents()
    refused = make_here("--locked")
    assert (refused["causes"], contents()) == (["drift"], before)
    assert "einops" in refused["text"]
    assert moved(make_here()) == {"einops": "0.8.0"}
    assert_settled()


def test_a_package_goes_when_its_import_does():
    start(code="import einops")
    commit(LATER, {"train.py": TRAINS.format("")})
    assert moved(make_here()) == {"einops": None}


@pytest.mark.parametrize("build_system", ["", '[build-system]\nrequires = ["setuptools"]\n'])
def test_an_edit_that_changes_no_environment_is_no_drift_and_needs_no_index(build_system, index):
    index.add("simple", wheel("setuptools", "69.0"), wheel("wheel", "0.43"), on="2024-01-01")
    pyproject = build_system + manifest("torch", "rich")
    image = start(files={"pyproject.toml": pyproject})["image"]
    commit(LATER, {"pyproject.toml": f"# Ours.\n{pyproject}[tool.ruff]\nline-length = 100\n"})
    commit(LATER, {"train.py": "import os, torch.nn\n" + TRAINS.format("")})
    index.requests.clear()
    assert make_here("--locked")["causes"] == []
    assert index.requests == []
    assert "drift" not in run("run", "--dry-run", "--", "true").stderr
    assert make_here()["image"] == image


def test_a_new_requirement_that_the_lock_already_meets_is_no_drift():
    start("rich\n")
    commit(LATER, {"requirements.txt": "rich>=13\npygments\n"})
    assert make_here("--locked")["causes"] == []


def test_locked_fails_where_it_cannot_tell(index):
    start("rich\n")
    commit(LATER, {"requirements.txt": "rich\neinops\n"})
    index.fault = lambda path: 403
    assert make_here("--locked")["causes"] == ["drift"]


def test_clones_get_the_same_bytes_whatever_else_lies_in_them(tmp_path, monkeypatch, index):
    index.add("simple", wheel("setuptools", "69.0"), wheel("wheel", "0.43"), on="2024-01-01")
    start(files={"pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n' + manifest("torch", "rich")})
    ours = contents()
    shell("git", "clone", "-q", ".", tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    write({".venv/pyvenv.cfg": "", ".venv/lib/train.py": TRAINS.format("import einops")})
    make_here("--gpu", "t4", *OPTIONS, "--out", "second-env")
    make_here("--gpu", "a100", *OPTIONS)
    assert contents() == ours
    shell("git", "tag", "v2.0")
    shutil.rmtree("second-env")
    assert_settled()


def test_naming_a_new_stack_keeps_the_other_settings_and_says_what_went():
    start("rich\n", "--python", "3.10")
    made = make_here("--gpu", "t4", "--framework", "torch==1.13.1")
    assert (config()["driver"], config()["project"], config().get("python")) == ("580", "..", None)
    assert "no longer has python = 3.10" in said(made)
    assert "Kept from envbuild.toml: driver = 580" in said(made)
    assert pins()["rich"] == "13.7.1"


def test_a_dry_run_shows_the_moves_and_writes_nothing():
    assert start("rich\n", "--dry-run")["verdict"] == "ok"
    assert not Path("gpu-env").exists()
    make_here("--gpu", "a100", *OPTIONS)
    before = contents()
    assert moved(make_here("--dry-run", "--upgrade", "rich")) == {"rich": "14.2.0", "pygments": "2.20"}
    assert "rich 13.7.1 -> 14.2.0" in run("make", "--dry-run", "--upgrade", "rich").stdout
    assert contents() == before
    assert make_here("--dry-run", "--build")["exit"] == 2


def learn(key, line):
    add_setting(f'{key} = ["{line}"]')
    file = Path("gpu-env/envbuild.toml")
    file.write_text(f'{file.read_text()}"{key} = {line}" = "train.py:2 raised ImportError"\n')


def test_what_mend_learned_stays_until_the_project_changes_that_package():
    start("rich\n")
    learn("constraints", "rich<=13.0.0")
    assert moved(make_here()) == {"rich": "13.0.0"}
    commit(LATER, {"requirements.txt": "rich\neinops\n"})
    assert moved(make_here()) == {"einops": "0.8.0"}
    commit(LATER, {"requirements.txt": "rich>=13.7\neinops\n"})
    made = make_here()
    assert (made["verdict"], moved(made)) == ("ok", {"rich": "13.7.1"})
    assert "no longer has constraints = rich<=13.0.0" in said(made)


def test_what_mend_learned_gives_way_to_a_conflict_and_to_an_upgrade():
    start("rich\n")
    learn("constraints", "pygments<=2.17")
    make_here()
    commit(LATER, {"requirements.txt": "rich>=14\n"})
    made = make_here()
    assert (made["verdict"], pins()["rich"]) == ("ok", "14.0.0")
    assert "constraints" not in config()
    learn("constraints", "rich<=14.0.0")
    assert moved(make_here("--upgrade", "rich")) == {"rich": "14.2.0"}


def test_pip_moves_with_the_python(project, index):
    start("torch", "--python", "3.9", day="2023-01-01")
    assert pins()["pip"] == "20.0"
    index.add("simple", wheel("pip", "21.3"), on="2021-10-11")
    assert moved(make_here("--python", "3.10")) == {"python": "3.10", "pip": "21.3"}
    assert_settled()
