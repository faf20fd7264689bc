"""Each package comes from where its project says, and no secret goes into the folder."""

from pathlib import Path

import pytest

from tests.support.index import Index, torch_wheel, wheel
from tests.support.making import HEADLINE, contents, install_lock, make, make_here, pins

PEP_621 = '[project]\nname = "p"\ndependencies = ["einops", "pandas"]\n'
UV = PEP_621 + '[tool.uv.sources]\neinops = {index = "corp"}\n[[tool.uv.index]]\nname = "corp"\n'
POETRY = '[tool.poetry.dependencies]\npandas = "*"\neinops = {version = "*", source = "corp"}\n'
POETRY_SOURCE = '[[tool.poetry.source]]\nname = "corp"\nurl = "CORP"\n'


@pytest.fixture
def project(small, index):
    """The private index has a pandas that nobody asked of it, and an einops with the name of the public one's file."""
    index.add("simple", wheel("pandas", "2.0"), wheel("einops", "1.0"), wheel("einops", "2.0"))
    index.add("simple", wheel("model", "1.0", ["einops"]))
    index.add("corp", wheel("pandas", "99.0"), wheel("einops", "1.0", files={"einops.py": "ours"}), wheel("tool", "1"))

    def made(text, name="pyproject.toml"):
        Path(name).write_text(text.replace("CORP", f"{index.url}/corp").replace("PUBLIC", f"{index.url}/simple"))
        return make_here(*HEADLINE, "--python", "3.12", "-r", name)

    return made


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", UV + 'url = "CORP"\nexplicit = true\n'),
        ("pyproject.toml", UV + 'url = "CORP/einops/"\nexplicit = true\nformat = "flat"\n'),
        ("pyproject.toml", POETRY + POETRY_SOURCE + 'priority = "explicit"\n'),
        (
            "pyproject.toml",
            '[tool.poetry.dependencies]\npandas = {version = "*", source = "PyPI"}\neinops = "*"\n' + POETRY_SOURCE,
        ),
        (
            "pyproject.toml",
            '[tool.poetry.dependencies]\npandas = "*"\nmodel = "*"\n[tool.poetry.group.unused.dependencies]\n'
            'einops = {version = "*", source = "corp"}\n' + POETRY_SOURCE + 'priority = "explicit"\n',
        ),
        (
            "Pipfile",
            '[[source]]\nname = "pypi"\nurl = "PUBLIC"\n[[source]]\nname = "corp"\nurl = "CORP"\n'
            '[packages]\npandas = "*"\neinops = {version = "*", index = "corp"}\n',
        ),
        (
            "pylock.toml",
            '[[packages]]\nname = "pandas"\nversion = "2.0"\nindex = "PUBLIC"\n'
            '[[packages]]\nname = "einops"\nversion = "1.0"\nindex = "CORP"\n',
        ),
    ],
    ids=["uv", "uv-flat", "poetry", "poetry-pypi", "poetry-indirect", "pipenv", "pylock"],
)
def test_a_package_is_locked_and_installed_from_its_own_source_only(project, index, name, text):
    assert project(text, name)["verdict"] == "ok"
    assert (pins()["pandas"], pins()["einops"]) == ("2.0", "1.0")
    assert index.hashes["/simple/einops-1.0-py3-none-any.whl"].encode() not in contents()["requirements.lock"]
    assert (install_lock("site") / "einops.py").read_text() == "ours"
    assert "/corp/pandas/" not in index.requests


def test_a_supplemental_source_has_only_what_the_default_index_lacks(project):
    project('[tool.poetry.dependencies]\npandas = "*"\ntool = "*"\n' + POETRY_SOURCE + 'priority = "supplemental"')
    assert (pins()["pandas"], pins()["tool"]) == ("2.0", "1")
    assert (install_lock("site") / "pandas-2.0.dist-info").is_dir()


def test_a_source_for_another_python_does_not_bind_and_an_unlisted_one_is_refused(project):
    text = UV.replace('"corp"}', """"corp", marker = "python_version < '3.12'"}""")
    project(text + 'url = "CORP"\nexplicit = true\n')
    assert pins()["einops"] == "2.0"
    made = project(UV.replace('name = "corp"', 'name = "other"') + 'url = "CORP"')
    assert made["exit"] == 2
    assert "'corp', which it does not list" in made["text"]


def test_another_build_of_the_framework_on_the_projects_index_is_not_taken_for_the_planned_one(project, index):
    index.add("corp", torch_wheel("2.16.0+cpu", "", ""))
    made = project("--extra-index-url CORP\ntorch\n", "r.txt")
    assert (made["exit"], made["causes"]) == (1, ["cuda-mismatch"])
    assert "torch==2.16.0+cpu" in made["text"]


def test_a_password_with_a_slash_logs_in_and_is_never_shown(project):
    private = Index(login="me:hun/ter#2")
    private.add("simple", wheel("secret", "1"))
    address = private.url.replace("://", "://me:hun/ter#2@")
    try:
        made = project(f"--extra-index-url {address}/simple\nsecret --config-settings token=hunter2\n", "r.txt")
        refused = project(f"--extra-index-url {address.replace('#2', '#3')}/simple\nsecret\n", "r.txt")
    finally:
        private.close()
    assert (made["exit"], pins()["secret"], refused["exit"]) == (0, "1", 3)
    shown = str([made, refused, contents()])
    assert "--config-settings is left out" in shown
    assert not [part for part in ("hun/", "hun%2F", "ter#", "ter%23", "hunter2") if part in shown]


@pytest.mark.parametrize(("fault", "start"), [(403, "/simple/model/"), (403, "/corp/"), ("sign-in", "/corp/")])
def test_an_index_that_refuses_says_nothing_about_the_requirements(project, index, fault, start):
    index.fault = lambda path: fault if path.startswith(start) else None
    made = project("--extra-index-url CORP\nmodel\n", "r.txt")
    assert (made["exit"], made["causes"]) == (3, ["index-unreachable"])
    assert index.url in made["text"]


def test_nor_does_a_home_that_cannot_be_written(small, monkeypatch):
    Path("file").touch()
    monkeypatch.delenv("UV_CACHE_DIR")
    made = make(*HEADLINE, env={"HOME": small / "file", "XDG_CACHE_HOME": small / "file/.cache", "UV_NO_CACHE": 0})
    assert (made["exit"], made["causes"]) == (3, ["cannot-write"])
    assert "UV_CACHE_DIR" in made["text"]
