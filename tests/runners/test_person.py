"""The options that start a container as the person, for `run` and for the Makefile."""

import csv
import os
from pathlib import Path

import pytest

from envbuild.runners.person import identity_options

NAME = "LAB\\o'neil $(id)"


@pytest.fixture(autouse=True)
def somebody(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / 'it\'s, "mine"'))
    monkeypatch.setenv("NAME", NAME)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    answers = '-u) echo 7;; -g) echo 8;; -G) echo 8 9;; -un) printf %s "$NAME";;'
    (tmp_path / "id").write_text(f"#!/bin/sh\ncase $1 in {answers} esac\n")
    (tmp_path / "id").chmod(0o755)


def values(option, options):
    return [value for name, value in zip(options[::2], options[1::2], strict=True) if name == option]


def test_the_name_and_the_groups_arrive_as_they_are():
    options = identity_options("", True, [])
    assert values("--user", options) == ["7:8"]
    assert values("--group-add", options) == ["9"]
    assert values("--env", options) == [f"USER={NAME}"]
    passwd, group = (Path(row[1].removeprefix("source=")) for row in csv.reader(values("--mount", options)))
    assert f"{NAME}:x:7:8::/home/dev:/bin/bash" in passwd.read_text().splitlines()
    assert "group9:x:9:" in group.read_text().splitlines()


@pytest.mark.parametrize(("engine", "user", "mapping"), [("docker", "0:0", []), ("podman", "7:8", ["keep-id"])])
def test_a_rootless_engine_maps_no_other_group(engine, user, mapping):
    options = identity_options(engine, True, [])
    assert values("--user", options) == [user]
    assert values("--userns", options) == mapping
    assert "--group-add" not in options
