"""`make` on a project as it is."""

import json
import os
from pathlib import Path

import pytest

from envbuild import api
from tests.support.index import Index, sdist, wheel
from tests.support.making import contents, pins
from tests.support.projects import TRAINS, commit, config, make, said, settled, write
from tests.support.running import PINNED_BASE, needs_git, result, shell

pytestmark = [needs_git, pytest.mark.usefixtures("dated")]


def test_a_project_with_no_dependency_file_is_locked_as_of_its_last_change_of_code():
    commit("2024-01-10", {"train.py": TRAINS.format("import yaml, os\nimport util"), "util.py": "import tqdm"})
    commit("2026-06-01", {"README.md": "New words."})
    made = make()
    assert (made["verdict"], made["plan"]["version"], made["plan"]["python"]) == ("ok", "2.1.2", "3.11")
    assert (pins()["tqdm"], pins()["pyyaml"]) == ("4.66", "6.0")
    assert (settled()["entry"], settled()["packages"]) == (["../train.py"], ["pyyaml", "tqdm"])
    assert "packages = tqdm: util.py:1 imports tqdm" in said(made)
    assert list(config()["reasons"]) == ["as_of = 2024-01-10"]
    assert not {"entry", "packages", "framework"} & set(config())
    first = contents()
    assert result("make")["moved"] == []
    assert contents() == first
    assert result("make", "--locked")["exit"] == 0
    assert result("make", "--as-of", "today")["plan"]["version"] == "2.10.0"


def test_a_module_that_needs_a_package_without_saying_so_gets_it(index):
    index.add("simple", wheel("tensorboard", "2.15"), on="2023-11-01")
    commit("2024-01-10", {"train.py": TRAINS.format("from torch.utils import tensorboard")})
    made = make()
    assert made["verdict"] == "ok"
    assert pins()["tensorboard"] == "2.15"
    assert "--upgrade" not in json.dumps(made["plan"])  # it is the date that holds torch back


def test_an_old_python_gets_the_setuptools_that_its_packages_count_on():
    commit("2023-01-10", {"train.py": TRAINS.format("")})
    assert make()["plan"]["version"] == "1.13.1"
    assert pins()["setuptools"] == "65.0"


def test_an_import_that_is_not_well_known_is_never_installed(index):
    index.add(
        "simple", wheel("mystery", "1.0"), wheel("odd-name", "1.0", files={"other/__init__.py": ""}), on="2020-02-01"
    )
    code = "import mystery, other\ntry:\n    import absent\nexcept ImportError:\n    pass"
    commit("2024-01-10", {"train.py": TRAINS.format(code), "requirements.txt": "odd-name\n"})
    made = make()
    assert made["causes"] == ["undeclared-import"]
    assert "train.py:2 imports mystery" in made["text"]
    assert "mystery" not in pins()
    Path("gpu-env/envbuild.toml").write_text('without = ["mystery"]\n' + Path("gpu-env/envbuild.toml").read_text())
    assert result("make")["verdict"] == "ok"


def test_a_newer_gpu_moves_the_framework_and_its_family_and_nothing_else(index):
    index.add("simple", wheel("capper", "1.0", ["torch<1.13", "torchvision"]), on="2022-08-12")
    commit("2022-09-01", {"train.py": TRAINS.format(""), "requirements.txt": "torch==1.12.1\ncapper\ntqdm\n"})
    made = make()
    assert set(made["causes"]) == {"pin-moved"}
    assert "torch==1.12.1 became 1.13.1" in made["text"]
    expected = {"torchvision": "0.14.1", "typing-extensions": "4.4", "numpy": "1.23.2", "tqdm": "4.64"}
    assert expected.items() <= pins().items()
    assert settled()["overrides"] == ["torch==1.13.1"]
    back = result("make", "--gpu", "v100")
    assert (back["verdict"], back["plan"]["version"]) == ("ok", "1.12.1")
    assert "overrides" not in settled()


def test_pins_that_cannot_be_had_give_way_one_by_one(index):
    index.add("simple", wheel("young", "1.0"), on="2024-03-01")
    commit("2024-01-10", {"train.py": TRAINS.format(""), "requirements.txt": "tqdm==4.65.9\napturl==0.5\nyoung\n"})
    made = make()
    assert (pins()["tqdm"], pins()["young"], pins()["numpy"]) == ("4.66", "1.0", "1.26.2")
    assert made["causes"] == ["pin-moved"]
    assert "apturl is left out" in made["text"]
    assert "4.65.9 became 4.66" in made["text"]


def test_packages_that_write_the_same_files_are_of_one_release(index):
    names = ("opencv-python", "opencv-contrib-python")
    index.add("simple", *(wheel(name, release) for name in names for release in ("4.3", "4.7")), on="2023-02-01")
    requirements = "opencv-python\nopencv-contrib-python==4.3\n"
    commit("2024-01-10", {"train.py": TRAINS.format(""), "requirements.txt": requirements})
    assert make()["verdict"] == "ok"
    assert [pins()[name] for name in names] == ["4.3", "4.3"]


def test_its_own_lock_comes_first():
    rows = {"torch": "2.1.2+cpu", "tqdm": "4.41", "pyyaml": "6.0"}
    lock = "".join(f'[[package]]\nname = "{name}"\nversion = "{version}"\n' for name, version in rows.items())
    manifest = '[project]\nname = "mine"\ndependencies = ["tqdm"]\n[project.optional-dependencies]\n'
    manifest += 'cpu = ["torch"]\ngpu = ["torch"]\n'
    commit(
        "2026-06-01",
        {"train.py": TRAINS.format(""), "uv.lock": lock, "pyproject.toml": manifest, "requirements.txt": "x"},
    )
    made = make()
    assert (made["verdict"], made["plan"]["version"], pins()["tqdm"]) == ("ok", "2.1.2", "4.41")
    assert "pyyaml" not in pins()
    assert settled()["extra"] == ["gpu"]
    assert "Passed over: requirements.txt" in said(made)
    Path("uv.lock").write_text(lock.replace("4.41", "4.64"))
    assert result("make", "--locked")["exit"] == 1
    assert result("make")["moved"] == [{"name": "tqdm", "from": "4.41", "to": "4.64"}]


def test_what_the_person_wrote_is_kept_with_its_comments():
    commit("2024-01-10", {"train.py": TRAINS.format("import tqdm")})
    request = f'# Ours.\ngpu = "t4"\nproject = ".."\nas-of = "2023-01-01"  # why\nbase_image = "{PINNED_BASE}"\n'
    write({"gpu-env/envbuild.toml": request})
    assert result("make")["plan"]["version"] == "1.13.1"
    assert Path("gpu-env/envbuild.toml").read_text().startswith(request)
    assert "tqdm" in settled()["packages"]


def test_another_folder_from_the_api_with_the_environment_outside_it(tmp_path):
    commit("2024-01-10", {"run.py": "import tqdm\nimport torch", "data/big.bin": ""}, root="../my repo")
    os.truncate("../my repo/data/big.bin", 50 << 30)
    Path("../my repo/loop").symlink_to(".")
    made = api.make("a100", project="../my repo", entry="run.py", out="env", driver="580", base_image=PINNED_BASE)
    assert made["verdict"] == "ok"
    assert "Taken for data" in said(made)
    context = Path(shell("make", "-s", "-C", "env", "context", env={**os.environ, "TMPDIR": str(tmp_path)}).strip())
    assert {path.name for path in (context / "my repo").iterdir()} == {"run.py", "loop"}
    assert (context / "project/env/smoke/expected.json").is_file()
    assert 'COPY --chown=1000:1000 ["my repo/.", "/"]' in Path("env/Dockerfile").read_text()


def test_an_index_with_no_dates_is_not_dated_and_an_extra_one_needs_none(monkeypatch):
    private = Index()
    private.add("simple", wheel("ours", "1.0"), wheel("torch", "2.10.0"), wheel("numpy", "2.0"), wheel("pip", "25.0"))
    private.add("simple", wheel("setuptools", "80.0"))
    private.add("extra", wheel("ours", "1.0"))
    commit(
        "2024-01-10",
        {"train.py": TRAINS.format(""), "requirements.txt": f"--extra-index-url {private.url}/extra\nours"},
    )
    dated = make()
    undated = make("--out", "other", env={"UV_DEFAULT_INDEX": f"{private.url}/simple"})
    private.close()
    assert (dated["plan"]["version"], undated["plan"]["version"], config("other")["as_of"]) == (
        "2.1.2",
        "2.10.0",
        "today",
    )


def test_a_conda_tool_comes_from_debian_or_is_named():
    listing = "dependencies:\n- pytorch\n- hmmer\n- onlyonconda\n"
    commit("2024-01-10", {"train.py": TRAINS.format(""), "environment.yml": listing})
    made = make()
    assert made["causes"] == ["missing-tool"]
    assert "onlyonconda" in made["text"]
    assert "hmmer" not in made["text"]
    assert " hmmer" in Path("gpu-env/Dockerfile").read_text()


def test_a_well_known_source_package_gets_its_headers_and_tools_of_the_projects_time(index):
    about = "Metadata-Version: 2.2\nName: pybedtools\nVersion: 0.9\n"
    index.add("simple", sdist("pybedtools", "0.9", {"PKG-INFO": about, "setup.py": ""}), on="2022-01-01")
    index.add("simple", wheel("cython", "0.29"), on="2022-01-01")
    index.add("simple", wheel("cython", "3.0"), on="2023-07-17")
    commit("2023-01-10", {"train.py": TRAINS.format(""), "requirements.txt": "pybedtools"})
    assert make()["verdict"] == "ok"
    assert "cython==0.29" in Path("gpu-env/locks/build.lock").read_text()
    builder, _, image = Path("gpu-env/Dockerfile").read_text().rpartition("\nFROM ")
    assert "zlib1g-dev" in builder
    assert "zlib1g-dev" not in image
    assert " bedtools" in image


def test_a_pin_from_before_the_python_moves_to_the_first_release_with_a_wheel(index):
    about = {"PKG-INFO": "Metadata-Version: 2.2\nName: native\nVersion: 1.0\n", "setup.py": ""}
    later = [wheel("native", version) for version in ("1.1", "1.2")]
    old = wheel("native", "1.0", tag="cp36-cp36m-manylinux1_x86_64")
    index.add("simple", sdist("native", "1.0", about), old, *later, on="2022-01-01")
    commit("2023-01-10", {"train.py": TRAINS.format(""), "requirements.txt": "native==1.0"})
    assert "native==1.0 became 1.1" in make()["text"]
    assert pins()["native"] == "1.1"


def test_an_added_package_does_not_fall_back_to_its_first_source_to_suit_the_newest_numpy(index):
    about = {"PKG-INFO": "Metadata-Version: 2.2\nName: librosa\nVersion: 0.9.1\n", "setup.py": ""}
    index.add("simple", sdist("librosa", "0.9.1", about), wheel("librosa", "0.10", ["numpy<1.26"]), on="2023-01-01")
    commit("2024-01-10", {"train.py": TRAINS.format("import librosa"), "requirements.txt": "numpy"})
    assert make()["verdict"] == "ok"
    assert (pins()["librosa"], pins()["numpy"]) == ("0.10", "1.23.2")


@pytest.mark.parametrize("captured", ["", "torch==2.1.2\nruntime==4.9"])
def test_a_source_archive_stays_if_a_package_asks_for_it_or_it_was_captured(index, captured):
    about = {"PKG-INFO": "Metadata-Version: 2.2\nName: runtime\nVersion: 4.9\n", "setup.py": ""}
    index.add("simple", sdist("runtime", "4.9", about), wheel("runtime", "4.13"), on="2023-01-01")
    index.add("simple", wheel("configs", "0.1"), wheel("configs", "1.3", ["runtime==4.9.*"]), on="2023-01-01")
    commit("2024-01-10", {"train.py": TRAINS.format(""), "requirements.txt": "" if captured else "configs\nruntime"})
    make(*(["--from", "-"] if captured else []), stdin=captured.encode())
    assert pins()["runtime"] == "4.9"


def test_plain_files_gain_warnings_and_keep_their_pins():
    files = {"train.py": TRAINS.format("import yaml"), "requirements.txt": "torch\ntqdm\n", "poetry.lock": ""}
    commit("2023-01-10", files)
    made = make("-r", "requirements.txt")
    assert sorted(made["causes"]) == ["lock-ignored", "project-idle", "undeclared-import"]
    assert (made["plan"]["version"], pins()["tqdm"]) == ("2.10.0", "4.68")
    assert "pyyaml" not in pins()
    assert "--project ." in made["text"]
    assert "-r poetry.lock" in made["text"]
    Path("requirements.txt").write_text("tqdm\n")
    refused = make("-r", "requirements.txt", "--out", "other")
    assert refused["exit"] == 2
    assert "Its code imports torch" in refused["text"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ((), "no Python code"),
        (("--project", "nowhere"), "not a folder"),
        (("--entry", "absent.py"), "not a Python file"),
    ],
)
def test_bad_input(options, told):
    made = make(*options)
    assert made["exit"] == 2
    assert told in made["text"]
    assert not list(Path().iterdir())


@pytest.mark.index
@pytest.mark.slow
class TestOnTheRealIndex:
    @pytest.fixture(autouse=True)
    def real(self, dated, monkeypatch):
        monkeypatch.delenv("UV_DEFAULT_INDEX")

    def test_a_setup_script_that_computes_its_list_is_asked_and_leaves_no_trace(self):
        script = "from setuptools import setup\nopen('trace', 'w')\n"
        script += "setup(name='x', install_requires=[n + '==1.16.0' for n in ['six']], extras_require=dict(a=['idna']))"
        write({"setup.py": script})
        made = make("-r", "setup.py", "--extra", "a", "--framework", "torch==1.13.1")
        assert made["exit"] == 0
        assert pins()["six"] == "1.16.0"
        assert "idna" in pins()
        assert not Path("trace").exists()

    def test_tensorflow_1_is_told_by_its_code_and_a_release_before_the_matrix_moves(self):
        code = "import tensorflow as tf\nif __name__ == '__main__':\n    tf.Session()\n"
        commit("2021-06-01", {"train.py": code, "requirements.txt": "tensorflow-gpu==1.5\n"})
        made = make(gpu="t4")
        assert made["plan"]["requirement"] == "tensorflow-gpu==1.15.5"
        assert "tensorflow.Session" in json.dumps(made["plan"])
        assert "pin-moved" in made["causes"]

    def test_a_jax_before_the_matrix_moves_to_the_first_release_and_not_the_last_of_its_series(self):
        commit("2023-08-29", {"train.py": "import jax\njax.grad(sum)\n", "requirements.txt": "jax\n"})
        assert make()["plan"]["version"] == "0.4.23"

    def test_an_assisting_tensorflow_keeps_its_name_where_it_has_no_cpu_build(self):
        code = TRAINS.format("import tensorflow")
        commit("2020-06-01", {"train.py": code, "requirements.txt": "tensorflow==1.15.2\n"})
        assert make()["plan"]["framework"] == "torch"
        assert pins()["tensorflow"] == "1.15.2"


def test_a_release_from_before_the_matrix_is_traced_to_its_line():
    commit("2019-06-01", {"requirements.txt": "tqdm\ntorch==1.1.0\n"})
    assert "torch==1.1.0, which is asked for in requirements.txt:2." in make("-r", "requirements.txt")["text"]


def test_an_extra_for_another_makers_gpu_is_not_taken_for_its_framework():
    manifest = '[project]\nname = "mine"\nversion = "1"\n[project.optional-dependencies]\n'
    manifest += 'intel-gpu = ["torch", "gone"]\ntraining = ["torch", "tqdm"]\n'
    commit("2024-01-10", {"train.py": TRAINS.format(""), "pyproject.toml": manifest})
    inferred = make("--dry-run")["plan"]["inferred"]
    assert [decision["value"] for decision in inferred if decision["key"] == "extra"] == ["training"]
