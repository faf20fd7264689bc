"""Which files are source, against real git."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envbuild.projects.ignore_rules import docker_rules, is_matched
from envbuild.projects.source_files import HEAVY, MAX_WITHOUT_CODE, source_files
from tests.support.projects import commit, write
from tests.support.running import needs_git, shell

DAY = "2024-01-10"
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nnot a real one\n"
NAMES = ("a", "b", "ab", "a.b", "B", "a b", "[a]", "#a", "!a")
GLOBS = ("a", "b", "*", "**", "?", "a*", "*b", "a**", "*.b", "[ab]", "[!a]", "[a-c]b", "[[:upper:]]", r"\[a]", r"\#a")
paths = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
lines = st.tuples(
    st.sampled_from(("", "", "/", "!", "!/", "#")),
    st.lists(st.sampled_from(GLOBS), min_size=1, max_size=3).map("/".join),
    st.sampled_from(("", "", "/", " ", "\r")),
).map("".join)


def listed(root=".", **options):
    return sorted(source_files(Path(root), **options).files)


@needs_git
@settings(max_examples=80)
@given(st.lists(paths, min_size=6, max_size=14), st.lists(lines, max_size=5), st.lists(lines, max_size=3))
def test_it_ignores_what_git_ignores(names, outer, inner):
    files = {name: "" for name in names if name != "a" and not any(other.startswith(f"{name}/") for other in names)}
    with tempfile.TemporaryDirectory() as root:
        write(files | {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)}, root)
        shell("git", "init", "-q", "--template=", root)
        by_git = shell("git", "-C", root, "ls-files", "-z", "--others", "--exclude-standard")
        assert listed(root) == sorted(filter(None, by_git.split("\0")))


@needs_git
def test_tracked_files_stay_and_each_kind_of_ignore_file_counts(monkeypatch, tmp_path):
    commit(DAY, {"train.py": "", "lib/kept.py": ""})
    write({".gitignore": "lib/\n", ".git/info/exclude": "mine.txt\n", "lib/built.py": "", "mine.txt": "", "new.py": ""})
    write({"git/ignore": "*.swp\n"}, tmp_path)
    write({"train.swp": ""})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert listed() == [".gitignore", "lib/kept.py", "new.py", "train.py"]


@needs_git
def test_secrets_stay_out_even_when_tracked():
    secrets = {"id_rsa": "", "conf/prod.env": "", ".envrc": "", ".aws/credentials": "", "deploy": KEY}
    commit(DAY, {"train.py": "", "ca.pem": "-----BEGIN CERTIFICATE-----\n", **secrets})
    assert listed() == ["ca.pem", "train.py"]


@needs_git
def test_a_submodule_has_its_own_rules(tmp_path):
    commit(DAY, {"code.py": "", "table.log": ""}, str(tmp_path))
    commit(DAY, {".gitignore": "*.log\n"})
    shell("git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path, "vendor")
    write({".git/modules/vendor/info/exclude": "token.txt\n", "vendor/token.txt": ""})
    assert listed() == [".gitignore", ".gitmodules", "vendor/code.py", "vendor/table.log"]


@needs_git
def test_a_project_in_a_subfolder_follows_the_rules_above_it():
    commit(DAY, {"ml/train.py": "", "ml/kept.log": "", "other.py": ""})
    write({".gitignore": "*.log\n/ml/token.txt\n", "ml/run.log": "", "ml/token.txt": ""})
    assert listed("ml") == ["kept.log", "train.py"]


@needs_git
@pytest.mark.parametrize("rule", ["scratch/", "*"])
def test_a_project_that_the_repository_around_it_ignores_is_still_source(rule):
    commit(DAY, {"other.py": ""})
    write({".gitignore": f"{rule}\n*.log\n", "scratch/ml/train.py": "", "scratch/ml/run.log": ""})
    assert listed("scratch/ml") == ["train.py"]


@needs_git
@pytest.mark.parametrize("lacking", ["repository", "program"])
def test_ignore_files_count_without_git(lacking, monkeypatch):
    commit(DAY, {"train.py": "", "conf/.gitignore": "token.txt\n"})
    write({"conf/token.txt": ""})
    if lacking == "repository":
        shutil.rmtree(".git")
    else:
        monkeypatch.setenv("PATH", "")
    assert listed() == ["conf/.gitignore", "train.py"]


@needs_git
def test_any_owners_repository_is_read_and_nothing_that_it_names_is_run():
    commit(DAY, {"kept.log": ""})
    write({".gitignore": "*.log\n"})
    shell("git", "config", "core.fsmonitor", "touch ran #")
    if os.geteuid() == 0:
        shell("chown", "-R", "12345", ".")
    assert listed() == [".gitignore", "kept.log"]
    assert not Path("ran").exists()


@needs_git
def test_where_the_file_system_has_no_modes_the_index_says_what_is_executable():
    commit(DAY, {"run.sh": "", "train.py": ""})
    shell("git", "config", "core.filemode", "false")
    shell("git", "update-index", "--chmod=+x", "run.sh")
    Path("train.py").chmod(0o777)
    assert source_files(Path()).executables == {"run.sh"}


def test_data_and_environments_stay_out():
    write({"train.py": "", "big.bin": "", "last.ckpt": "", "data/prepare.py": "", "data/labels.txt": ""})
    write({"data/shards/a": "", "data/shards/b": "", "headers/a.h": "", "headers/b.h": ""})
    write({f"images/{number}.png": "" for number in range(MAX_WITHOUT_CODE)})
    write({"env/pyvenv.cfg": "", "env/a.py": "", "other-env/envbuild.lock": "", "gpu-env/envbuild.toml": ""})
    os.truncate("big.bin", HEAVY + 1)
    for name in ("data/shards/a", "data/shards/b", "headers/a.h", "headers/b.h"):
        os.truncate(name, HEAVY)
    found = source_files(Path(), Path("gpu-env"))
    assert found.files == {"train.py", "data/prepare.py", "data/labels.txt", "headers/a.h", "headers/b.h"}
    assert found.data == {"big.bin", "last.ckpt", "data/shards", "images"}


def test_only_links_that_stay_within_the_project_are_source(tmp_path):
    write({"train.py": ""})
    write({"token.txt": ""}, tmp_path)
    Path("main.py").symlink_to("train.py")
    Path("absolute").symlink_to(tmp_path)
    Path("relative").symlink_to(os.path.relpath(tmp_path / "token.txt"))
    Path("by-way-of").symlink_to("absolute/token.txt")
    os.mkfifo("pipe")
    assert listed(include=["absolute/*"]) == ["main.py", "train.py"]


def test_include_adds_ignored_files_and_data_and_a_secret_only_by_its_name():
    write({".gitignore": "assets\n", "assets/small.ckpt": "", "assets/prod.env": "", "assets/key": KEY, "test.env": ""})
    assert listed(include=["assets", "*.env"]) == [".gitignore", "assets/small.ckpt"]
    assert listed(include=["test.env"]) == [".gitignore", "test.env"]


@pytest.mark.parametrize(
    ("path", "ignored"),
    [("a.md", True), ("src/a.md", False), ("docs/x/a", True), ("docs/keep/a", False), ("src/x/a.log", True)],
)
def test_dockerignore_patterns_start_at_the_root_and_can_reach_into_an_ignored_folder(path, ignored):
    assert is_matched(docker_rules(["# ours", "*.md", "/docs/", "!docs/keep", "**.log"]), path) == ignored
