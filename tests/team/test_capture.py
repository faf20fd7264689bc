"""`make --from`."""

import json
import platform
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuild.core.errors import BadInput
from envbuild.projects.capture import capture_path, capture_text
from tests.support.index import sdist, wheel
from tests.support.making import make_here, pins
from tests.support.projects import TRAINS, commit, config, make, said, write
from tests.support.running import needs_git, shell
from tests.support.settling import assert_settled, moved

pytestmark = needs_git
PYTHON = ".".join(platform.python_version_tuple()[:2])
FREEZE = "torch==2.1.2\nnumpy==1.23.2\nrich==13.0.0\npygments==2.20\ntyping_extensions==4.4\npip==20.0\n"
KEPT = {"torch": "2.1.2", "numpy": "1.23.2", "rich": "13.0.0", "pygments": "2.20", "typing-extensions": "4.4"}
COMMIT = "1" * 40


def from_freeze(text, *options):
    return make("--from", "-", *options, stdin=text.encode())


def test_a_venv_keeps_its_python_and_every_release_whatever_the_project_says(project):
    shell(find_uv_bin(), "venv", "--python", sys.executable, "env")
    shell(find_uv_bin(), "--no-config", "pip", "install", "--python", "env", *FREEZE.split())
    commit("2024-06-01", {"train.py": TRAINS.format(""), "requirements.txt": "torch\nrich>=14\n"})
    assert "--from env" in said(make())
    made = make("--from", "env")
    assert made["causes"] == [], made["text"]
    assert made["plan"]["python"] == PYTHON
    assert pins().items() >= KEPT.items()
    assert "rich>=14 is set aside" in said(made)
    assert_settled()
    assert moved(make_here("--upgrade", "rich")) == {"rich": "14.2.0"}


def test_only_what_the_gpu_requires_moves_and_each_difference_is_listed(project):
    made = from_freeze("torch==1.12.1\ntorchvision==0.13.1\nnumpy==1.23.2\nrich==13.0.0\npygments==2.17\npip==20.0")
    assert made["causes"] == ["pin-moved"]
    changed = {move["name"]: (move["from"], move["to"]) for move in made["moved"] if move["from"]}
    assert changed == {"torch": ("1.12.1", "1.13.1"), "torchvision": ("0.13.1", "0.14.1")}


def test_what_cannot_be_had_again_is_named(project, index):
    index.add(
        "simple", wheel("mine", "9.0"), wheel("for-macs", "1.0", tag="py3-none-macosx_11_0_arm64"), on="2024-01-01"
    )
    lines = [
        "mine @ file:///home/me/mine",
        "for-macs==1.0",
        "gone==1.0",
        "einops==0.7",
        "tqdm @ file:///croot/tqdm/work",
    ]
    made = from_freeze(FREEZE + "\n".join(lines))
    assert made["verdict"] == "warn"
    for name in ("mine", "for-macs", "gone", "einops", "tqdm"):
        assert name in made["text"]
        assert name in moved(made)
    assert "mine" not in pins()
    assert "/home/me" not in str(config())


def test_a_wheels_name_gives_its_release_and_the_python(project):
    made = from_freeze("torch==2.1.2\nnumpy @ file:///tmp/x/numpy-1.26.2-cp310-cp310-linux_x86_64.whl#sha256=00\n")
    assert made["plan"]["python"] == "3.10"
    assert pins()["numpy"] == "1.26.2"


CONDA = ("python==3.10.*", "conda::cudatoolkit==11.8", "rich==13.0.0", "conda::pytorch==2.1.2")
EXPORT = "python=3.10.4=h1_0\npytorch=2.1.2=py3.10_0\ncairo=1.18=h2_0\ncudatoolkit=11.8=h3\nrich=13.0.0=pypi_0"


@pytest.mark.parametrize(
    "text",
    [
        f"# platform: linux-64\n{EXPORT}",
        "dependencies:\n" + "".join(f"- {line}\n" for line in EXPORT.split()[:-1]) + "- pip:\n  - rich==13.0.0\n",
        "@EXPLICIT\n"
        + "".join(f"https://me:pw@example.invalid/main/{line.replace('=', '-')}.conda#00\n" for line in EXPORT.split()),
    ],
)
def test_condas_lists_lose_their_c_libraries(text, matrix, tmp_path):
    (tmp_path / "list").write_text(text, encoding="utf-16", newline="\r\n")
    assert sorted(capture_path(tmp_path / "list", matrix)) == sorted(CONDA)


@pytest.mark.parametrize(
    ("folder", "name", "text"),
    [
        ("files", "wandb-metadata.json", '{"python": "CPython 3.9.18"}'),
        ("artifacts/model", "python_env.yaml", "python: 3.9.18"),
    ],
)
def test_a_trackers_run(folder, name, text, matrix):
    write({f"run/{folder}/requirements.txt": "numpy==1.26.2\nnumpy==1.0\n", f"run/{folder}/{name}": text})
    assert capture_path(Path("run"), matrix) == ("python==3.9.*", "numpy==1.26.2")


def test_a_commit_is_kept_without_its_login(matrix):
    origin = {"url": "https://me:pw@example.invalid/a.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}}
    about = "env/lib/python3.12/site-packages/a-1.dist-info"
    write(
        {
            "env/pyvenv.cfg": "",
            f"{about}/METADATA": "Name: a\nVersion: 1\n",
            f"{about}/direct_url.json": json.dumps(origin),
        }
    )
    line = f"a @ git+https://example.invalid/a.git@{COMMIT}"
    assert capture_path(Path("env"), matrix) == ("python==3.12.*", line)
    assert capture_text(f"-e git+https://example.invalid/a.git@{COMMIT}#egg=a", "", matrix) == (line,)


@pytest.mark.parametrize("text", ["", "numpy>=1", "Package Version", "a @ https://example.invalid/a.zip?token=abc"])
def test_what_is_no_environment_is_refused(text, matrix):
    with pytest.raises(BadInput):
        capture_text(text, "The list", matrix)


def own_wheel(name, release, code):
    return wheel(name, release, files={f"{name}/__init__.py": code, f"{name}/version.py": f"V = {release!r}"})


def test_a_public_package_does_not_stand_in_for_a_private_one_of_its_name(project, index):
    ours, theirs = "OURS = 1\n" * 9, "THEIRS = 1\n" * 9
    private = [own_wheel(name, "1.0", ours) for name in ("samerelease", "otherrelease", "sourceonly", "public")]
    index.add("ours", *private)
    index.add("simple", own_wheel("samerelease", "1.0", theirs), own_wheel("otherrelease", "0.1", theirs), private[-1])
    project_file = "[project]\nname = 'sourceonly'\nversion = '1.0'\n"
    about = "Metadata-Version: 2.2\nName: sourceonly\nVersion: 1.0\n"
    sources = {"PKG-INFO": about, "pyproject.toml": project_file, "sourceonly/__init__.py": theirs}
    index.add("simple", sdist("sourceonly", "1.0", sources))
    shell(find_uv_bin(), "venv", "--python", sys.executable, "env")
    packages = [*FREEZE.split(), "samerelease", "otherrelease", "sourceonly", "public"]
    shell(find_uv_bin(), "--no-config", "pip", "install", "-p", "env", "--index", f"{index.url}/ours", *packages)
    commit("2024-06-01", {"train.py": TRAINS.format(""), "requirements.txt": "torch\n"})

    made = make("--from", "env", "--as-of", "today")
    assert "otherrelease, samerelease, sourceonly is not what was captured" in made["text"]
    assert pins().keys() & {"samerelease", "otherrelease", "sourceonly", "public"} == {"public"}
    assert_settled()

    write({"requirements.txt": f"--extra-index-url {index.url}/ours\ntorch\n"})
    assert make("--from", "env", "--as-of", "today")["causes"] == []
    assert pins()["otherrelease"] == "1.0"


def test_a_list_shows_a_private_package_by_a_release_that_the_index_never_had(project, index):
    index.add("simple", wheel("ours", "0.1"), wheel("rebuilt", "2.0"), on="2023-01-01")
    made = from_freeze(f"{FREEZE}ours==1.4\nrebuilt==2.0+vendor")
    assert "other-index" in made["causes"]
    assert pins().keys() & {"ours", "rebuilt"} == {"rebuilt"}
