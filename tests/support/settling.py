"""A project that is committed, made, and then changed."""

from pathlib import Path

from tests.support.making import contents, make_here
from tests.support.projects import TRAINS, commit
from tests.support.running import PINNED_BASE

DAY = "2024-06-01"
OPTIONS = ("--driver", "580", "--pypi-only", "--base-image", PINNED_BASE)


def start(requirements=None, *options, code="", files=None, gpu="a100", day=DAY):
    listed = {} if requirements is None else {"requirements.txt": requirements}
    commit(day, {"train.py": TRAINS.format(code), **listed, **(files or {})})
    return make_here("--gpu", gpu, *OPTIONS, *options)


def uv_lock(**releases):
    return "".join(f'[[package]]\nname = "{name}"\nversion = "{release}"\n' for name, release in releases.items())


def manifest(*dependencies):
    return f'[project]\nname = "mine"\nversion = "1"\ndependencies = {list(dependencies)}\n'


def moved(made):
    return {move["name"]: move["to"] for move in made["moved"]}


def add_setting(line):
    file = Path("gpu-env/envbuild.toml")
    file.write_text(f"{line}\n{file.read_text()}")


def assert_settled():
    """A further `make` changes no byte, and `--locked` agrees."""
    before = contents()
    assert make_here("--locked")["causes"] == []
    assert make_here()["moved"] == []
    assert contents() == before
