"""A public package never takes the place of the project's own, in any format."""

import json
import os
import tempfile
from pathlib import Path

import pytest
import tomli_w
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.support.index import sdist, wheel
from tests.support.making import HEADLINE, install_lock, make_here, pins
from tests.support.projects import TRAINS, commit, write
from tests.support.running import needs_git

NAMES = ("alpha", "beta", "gamma")
PROJECT = '[project]\nname = "p"\ndependencies = ["alpha"]\n'


def ours(name, version="1.0", requires=()):
    return wheel(name, version, requires, {f"{name}.py": "ours"})


@pytest.fixture(autouse=True)
def indexes(small, index):
    """Each name is on both. The public index has a file of the same name as ours, and a later release."""
    for name in NAMES:
        index.add("simple", wheel(name, "1.0"), wheel(name, "99.0"), wheel(f"uses-{name}", "1.0", [name]))
        index.add("corp", ours(name))


@pytest.fixture
def make(index):
    def made(files, *options):
        write({name: text.replace("CORP", f"{index.url}/corp") for name, text in files.items()})
        return make_here(*HEADLINE, "--python", "3.12", "-r", next(iter(files)), *options)

    return made


def digest(index, folder, name, version="1.0"):
    return index.hashes[f"/{folder}/{name}-{version}-py3-none-any.whl"]


def locked_text():
    return "".join(path.read_text() for path in Path("gpu-env").rglob("*.lock"))


def is_ours(index, name="alpha"):
    public = [digest(index, "simple", name, version) for version in ("1.0", "99.0")]
    return digest(index, "corp", name) in locked_text() and not any(one in locked_text() for one in public)


# Each writes a project that requires `direct`, and takes `private` from the private index.
def _pyproject(direct, **tool):
    return tomli_w.dumps({"project": {"name": "p", "dependencies": direct}, "tool": tool})


def _from_lock(index, name, private):
    folder = "corp" if name in private else "simple"
    return f"{index.url}/{folder}", f"{name}-1.0-py3-none-any.whl", digest(index, folder, name)


def extra_index(index, direct, private):
    return {"requirements.txt": "\n".join(["--extra-index-url CORP", *direct])}


def page_of_links(index, direct, private):
    return {"requirements.txt": "\n".join([*(f"-f CORP/{name}/" for name in private), *direct])}


def conda_file(index, direct, private):
    return {"environment.yml": json.dumps({"dependencies": [{"pip": ["--extra-index-url CORP", *direct]}]})}


def dockerfile(index, direct, private):
    return {"Dockerfile": f"ENV PIP_EXTRA_INDEX_URL=CORP\nRUN {json.dumps(['pip', 'install', *direct])}"}


def setup_cfg(index, direct, private):
    listed = "".join(f"    {name}\n" for name in direct)
    return {"setup.cfg": f"[options]\ninstall_requires =\n{listed}", "uv.toml": '[[index]]\nurl = "CORP"\n'}


def pdm(index, direct, private):
    return {"pyproject.toml": _pyproject(direct, pdm={"source": [{"name": "corp", "url": "CORP"}]})}


def uv_sources(index, direct, private):
    named = [{"name": "corp", "url": "CORP", "explicit": True}]
    return {
        "pyproject.toml": _pyproject(direct, uv={"index": named, "sources": {n: {"index": "corp"} for n in private}})
    }


def poetry_sources(index, direct, private):
    named = [{"name": "corp", "url": "CORP", "priority": "explicit"}]
    sources = {name: {"source": "corp"} for name in private}
    return {"pyproject.toml": _pyproject(direct, poetry={"source": named, "dependencies": sources})}


def uv_lock(index, direct, private):
    packages = []
    for name in NAMES:
        url, filename, sha256 = _from_lock(index, name, private)
        files = [{"url": f"{url}/{filename}", "hash": f"sha256:{sha256}"}]
        packages.append({"name": name, "version": "1.0", "source": {"registry": url}, "wheels": files})
    return {"uv.lock": tomli_w.dumps({"package": packages}), "pyproject.toml": _pyproject(direct)}


def poetry_lock(index, direct, private):
    packages = []
    for name in NAMES:
        url, filename, sha256 = _from_lock(index, name, private)
        source = {"source": {"type": "legacy", "url": url}} if name in private else {}
        files = [{"file": filename, "hash": f"sha256:{sha256}"}]
        packages.append({"name": name, "version": "1.0", "files": files, **source})
    return {"poetry.lock": tomli_w.dumps({"package": packages}), "pyproject.toml": _pyproject(direct)}


def pylock(index, direct, private):
    packages = [{"name": name, "version": "1.0"} for name in direct if name not in NAMES]
    for name in NAMES:
        url, filename, sha256 = _from_lock(index, name, private)
        files = [{"url": f"{url}/{filename}", "hashes": {"sha256": sha256}}]
        packages.append({"name": name, "version": "1.0", "wheels": files})
    return {"pylock.toml": tomli_w.dumps({"packages": packages})}


def pipfile(index, direct, private):
    sources = [{"name": "public", "url": f"{index.url}/simple"}, {"name": "pypi", "url": "CORP"}]
    packages = dict.fromkeys(direct, "*") | {name: {"index": "pypi"} for name in private}
    return {"Pipfile": tomli_w.dumps({"source": sources, "packages": packages})}


def pipfile_lock(index, direct, private):
    sources = [{"name": "public", "url": f"{index.url}/simple"}, {"name": "pypi", "url": "CORP"}]
    packages = {name: {"version": "==1.0"} for name in direct}
    for name in private:
        packages[name] = {"version": "==1.0", "index": "pypi", "hashes": [f"sha256:{digest(index, 'corp', name)}"]}
    return {"Pipfile.lock": json.dumps({"_meta": {"sources": sources}, "default": packages})}


WHOLE_INDEX = (extra_index, conda_file, dockerfile, setup_cfg, pdm)  # these take from it all that it has
BY_PACKAGE = (page_of_links, uv_sources, poetry_sources, uv_lock, poetry_lock, pylock, pipfile, pipfile_lock)
some_names = st.sets(st.sampled_from(NAMES))


@pytest.mark.parametrize("form", [*WHOLE_INDEX, *BY_PACKAGE], ids=lambda form: form.__name__)
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(private=some_names, indirect=some_names, fault=st.sampled_from([None, None, 401, 403, "sign-in"]))
@example(private={"alpha", "beta"}, indirect={"beta"}, fault=None)
def test_no_file_comes_from_the_wrong_index(form, private, indirect, fault, make, index, small):
    os.chdir(tempfile.mkdtemp(dir=small))
    private = sorted(NAMES if form in WHOLE_INDEX else private)
    index.fault = lambda path: fault if path.startswith("/corp/") else None
    made = make(form(index, [f"uses-{name}" if name in indirect else name for name in NAMES], private))
    if fault and private and form is not pylock:  # which names its files, and needs no page
        assert made["causes"] == ["index-unreachable"]
    elif not (fault and private):
        assert made["verdict"] == "ok"
    if made["exit"] == 0:
        assert [name for name in NAMES if is_ours(index, name)] == private
        assert [name for name in NAMES if digest(index, "corp", name) in locked_text()] == private


@pytest.mark.parametrize("form", [uv_lock, pylock, page_of_links], ids=lambda form: form.__name__)
def test_what_was_locked_installs_from_the_private_index(form, make, index):
    make(form(index, ["uses-alpha"], ["alpha"]))
    assert (install_lock("site") / "alpha.py").read_text() == "ours"


def test_the_registry_of_a_uv_lock_can_be_named_in_uv_toml(make, index):
    lock = '[[package]]\nname = "alpha"\nversion = "1.0"\nsource = { registry = "CORP" }\n'
    make({"uv.lock": lock, "pyproject.toml": PROJECT, "uv.toml": '[[index]]\nurl = "CORP"\n'})
    assert is_ours(index)


def test_a_lock_that_was_made_through_a_mirror_needs_no_mirror(make, index):
    files = uv_lock(index, ["alpha"], [])
    files["uv.lock"] = files["uv.lock"].replace("/simple", "/mirror")
    assert make(files)["verdict"] == "ok"
    assert not [path for path in index.requests if path.startswith("/mirror")]


def test_a_pipenv_source_is_known_by_its_address(make, index):
    make({"Pipfile": '[[source]]\nname = "pypi"\nurl = "CORP"\n[packages]\nalpha = "*"\n'})
    assert is_ours(index)


def test_an_older_parent_is_not_taken_to_do_without_a_private_package(make, index):
    index.add("simple", wheel("parent", "1.0"), wheel("parent", "2.0", ["inner"]))
    index.add("corp", ours("inner"))
    make(uv_sources(index, ["parent"], ["inner"]))
    assert pins()["parent"] == "2.0"


@pytest.mark.parametrize("fault", [401, 403, "sign-in"])
def test_nor_because_an_index_refuses(fault, make, index):
    index.add("simple", wheel("parent", "1.0"), wheel("parent", "2.0", ["alpha"]))
    index.fault = lambda path: fault if path == "/simple/alpha/" else None
    assert make({"r.txt": "parent"})["causes"] == ["index-unreachable"]


@needs_git
def test_poetry_adds_a_repository_to_a_standard_requirement(make, small):
    build = '[build-system]\nrequires = []\nbuild-backend = "none"\n'
    commit("2024-01-01", {"pyproject.toml": build + '[project]\nname = "alpha"\nversion = "1"\n'}, root="../alpha")
    source = f'[tool.poetry.dependencies]\nalpha = {{ git = "file://{small.parent}/alpha" }}\n'
    make({"pyproject.toml": PROJECT + source})
    assert "alpha @ git+file://" in Path("gpu-env/locks/git.lock").read_text()


@pytest.mark.parametrize("line", ["--find-links ./wheels", "--no-index -f wheels", "--extra-index-url wheels/simple"])
@pytest.mark.parametrize("required", ["alpha", "uses-alpha"])
def test_a_package_in_a_folder_is_refused_and_not_replaced(line, required, make):
    filename, data = ours("alpha")
    for folder in ("wheels", "wheels/simple/alpha"):
        Path(folder).mkdir(parents=True)
        Path(folder, filename).write_bytes(data)
    made = make({"r.txt": f"{line}\n{required}"})
    assert made["exit"] == 2
    assert filename in made["text"]


@pytest.mark.parametrize("variable", ["PIP_FIND_LINKS", "UV_FIND_LINKS"])
def test_so_is_one_in_the_machines_folder_unless_it_is_a_copy(variable, make, index, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path))
    for filename, data in (ours("alpha"), wheel("beta", "1.0"), ours("built")):
        (tmp_path / filename).write_bytes(data)
    index.add("simple", sdist("built", "1.0", {}), wheel("built", "2.0"))
    assert make({"r.txt": "alpha"})["exit"] == 2
    assert make({"r.txt": "beta\nbuilt"})["verdict"] == "ok"


def test_the_machines_page_of_links_supplies_its_packages(make, index, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", f"{index.url}/corp/alpha/")
    make({"r.txt": "alpha"})
    assert is_ours(index)


def test_a_folder_that_is_not_there_is_not_passed_over(make):
    assert make({"r.txt": "-f ./wheels\nalpha"})["exit"] == 2


@pytest.mark.parametrize(
    "lines", ["--index-url CORP/mistyped\nalpha", "--index-url CORP\ntool", "--no-index -f CORP/alpha/\nbeta"]
)
def test_the_default_index_does_not_fill_in_for_one_that_replaces_it(lines, make, index):
    index.add("corp", ours("tool", requires=["uses-beta"]))
    made = make({"r.txt": lines})
    assert (made["exit"], made["causes"]) == (1, ["other-index"])
    assert not Path("gpu-env").exists()


@pytest.mark.parametrize(
    "run",
    [
        "pip install --root-user-action ignore alpha",
        "pip --default-timeout 100 install --retries 5 -qU alpha",
        '["python3", "-m", "pip", "install", "alpha"]',
        '["/bin/sh", "-c", "true && pip install alpha"]',
        "--mount=type=cache,target=/c uv pip install --system --link-mode copy alpha",
        "conda run -n base pip install --no-cache-dir alpha",
    ],
)
def test_a_dockerfile_locks_its_packages_and_no_other_word(run, make):
    make({"Dockerfile": f"FROM x\nRUN {run}\n"})
    assert set(pins()) == {"alpha", "torch", "filelock", "numpy", "pip"}


@pytest.mark.parametrize(
    "run",
    [
        "pip install -i CORP alpha",
        "PIP_INDEX_URL=CORP pip install alpha",
        "pip config set global.index-url CORP; pip install alpha",
    ],
)
def test_a_dockerfile_names_its_index_in_any_way(run, make, index):
    assert make({"Dockerfile": f"RUN pip install uses-beta\nRUN {run}\n"})["verdict"] == "ok"
    assert is_ours(index)


def test_an_index_that_only_the_shell_knows_is_refused(make):
    assert make({"Dockerfile": "ARG INDEX\nRUN pip install -i $INDEX alpha\n"})["exit"] == 2


def test_a_package_that_was_frozen_from_a_folder_elsewhere_is_not_taken_from_the_index(make):
    made = make({"r.txt": "alpha @ file:///home/someone/alpha\nuses-alpha\nbeta @ file:///croot/beta_1/work"})
    assert made["causes"] == ["missing-tool"]
    assert {"alpha", "beta"}.intersection(pins()) == {"beta"}


def test_a_package_in_the_tree_serves_whatever_requires_it(make, index):
    index.add("simple", wheel("plugin", "1.0", ["beta"]))
    inner = '[project]\nname = "alpha"\ndependencies = ["beta"]\n'
    inner += '[tool.uv.sources]\nbeta = {path = "../b", editable = true}\n'
    make({"r.txt": "-e ./a\nplugin", "a/pyproject.toml": inner, "b/pyproject.toml": '[project]\nname = "beta"\n'})
    assert "beta" not in pins()
    assert "/workspace/b" in Path("gpu-env/Dockerfile").read_text()


def test_a_private_build_of_the_framework_is_not_replaced_by_the_public_one(make):
    made = make({"r.txt": "torch @ CORP/torch-2.10.0-py3-none-any.whl"})
    assert made["exit"] == 2
    assert "--framework-index" in made["text"]


@pytest.mark.parametrize("form", ["requirements", uv_lock, poetry_lock, pipfile_lock])
def test_a_file_with_another_hash_than_the_projects_is_refused(form, make, index):
    files = {"r.txt": f"alpha==1.0 --hash=sha256:{digest(index, 'corp', 'alpha')}"}
    if form != "requirements":
        files = form(index, ["alpha"], ["alpha"])
        index.add("corp", wheel("alpha", "1.0", files={"alpha.py": "changed since"}))
    made = make(files)
    assert (made["exit"], made["causes"]) == (1, ["hash-mismatch"])


def test_a_wheel_that_was_added_to_a_release_later_is_not_locked(make, index):
    listed = digest(index, "simple", "alpha")
    index.add("simple", wheel("alpha", "1.0", tag="py312-none-any"))
    make({"r.txt": f"alpha==1.0 --hash=sha256:{listed}"})
    assert f"alpha==1.0 \\\n    --hash=sha256:{listed}\n" in locked_text()
    assert index.hashes["/simple/alpha-1.0-py312-none-any.whl"] not in locked_text()


def test_hashes_for_another_system_alone_are_no_fault(make, index):
    index.add("simple", wheel("alpha", "1.0", tag="py3-none-win_amd64"))
    listed = index.hashes["/simple/alpha-1.0-py3-none-win_amd64.whl"]
    assert make({"r.txt": f"alpha==1.0 --hash=sha256:{listed}"})["verdict"] == "ok"


@pytest.mark.parametrize("variable", ["PIP_CONSTRAINT", "UV_CONSTRAINT"])
def test_the_machines_constraints_hold(variable, make, tmp_path, monkeypatch):
    (tmp_path / "held.txt").write_text("alpha<99\n")
    monkeypatch.setenv(variable, str(tmp_path / "held.txt"))
    make({"r.txt": "uses-alpha"})
    assert pins()["alpha"] == "1.0"
    assert "held.txt" not in locked_text()


@needs_git
@pytest.mark.parametrize("kind", ["submodule", "linked code", "broken link", "linked data"])
def test_the_projects_own_folder_is_not_taken_for_a_well_known_package(kind, index, tmp_path):
    index.add("simple", wheel("datasets", "3.0"))
    commit("2024-01-10", {"train.py": TRAINS.format("import datasets")})
    write({"code/__init__.py": "", "data/a.csv": ""}, tmp_path)
    if kind == "submodule":
        write({".gitmodules": '[submodule "d"]\n\tpath = datasets\n'})
        Path("datasets").mkdir()
    else:
        Path("datasets").symlink_to(tmp_path / kind.split()[1])
    made = make_here(*HEADLINE, "--project", ".")
    assert ("datasets" in pins()) == (kind == "linked data")
    assert ("undeclared-import" in made["causes"]) == (kind in ("submodule", "broken link"))
