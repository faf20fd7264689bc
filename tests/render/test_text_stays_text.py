"""Whatever people write must come out of each language as the same text."""

import csv
import json
import os
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from envbuild.cli.views.grid import grid_page
from envbuild.core.errors import BadInput
from envbuild.core.findings import Finding
from envbuild.core.locked_plan import LockedPlan
from envbuild.folder.config import Config, format_config, parse_config
from envbuild.folder.lock import Lock
from envbuild.folder.run_settings import read_run_settings
from envbuild.projects.project import requirement
from envbuild.render.pipelines import pipeline
from envbuild.render.running import Launch, starting_files
from envbuild.render.templates import docker_paths, docker_word, load_templates
from envbuild.stack.grid import Cell, Grid
from envbuild.stack.request import Request
from envbuild.suite.report import Report
from envbuild.suite.views import junit
from tests.support.running import shell

PIECES = [*"ab \"'`$\\#;&|<>(){}%*:=é", "${HOME}", "$(id)", "{{ 1 }}", "{% raw %}", "</script>", "--", "RUN "]
line = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
text = st.lists(st.sampled_from([*PIECES, "\n", "\r", "\x00", "\x1b", "\u2028"]), min_size=1, max_size=8).map("".join)
TEMPLATES = load_templates()


@given(text)
def test_a_dockerfile_value(value):
    if not value.isprintable():
        with pytest.raises(BadInput):
            docker_word(value)
        return
    inside = re.fullmatch(r'"((?:[^"\\$]|\\["\\$])*)"', docker_word(value))
    assert re.sub(r"\\(.)", r"\1", inside[1]) == value


@given(text)
def test_a_copied_path(path):
    try:
        written = docker_paths(path, "/src")
    except BadInput:
        assert re.search(r"""[$"'\\*`]|^-""", path) or not path.isprintable()
    else:
        assert (json.loads(written) if written.startswith("[") else written.split()) == [path, "/src"]


@given(text)
def test_a_requirement_is_one_line_or_is_refused(tail):
    try:
        written = str(requirement("name @ https://host/a.whl" + tail, "here"))
    except BadInput:
        return
    assert written.isprintable()
    assert not re.search(r"\s--", written)


@given(line, st.sampled_from(["github", "gitlab"]))
def test_a_pipeline(folder, system):
    lock = Lock(Request(), {}, plan=LockedPlan(platform="linux/amd64"), image="envbuild-x:1")
    document = yaml.safe_load(pipeline(system, folder, {folder: lock}, "", TEMPLATES))
    held = document["env"] if system == "github" else document["envbuild-drift"]["variables"]
    assert held["FOLDER"] == (folder if system == "github" else folder.replace("$", "$$"))


@given(line)
def test_a_page(matrix, value):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.append((tag, dict(attrs)))

    tags = []
    Page().feed(
        grid_page(
            [Grid("torch", [matrix.gpus.find("t4")], {"1": [Cell("ok", value, value, value, "measured")]})],
            "",
            TEMPLATES,
        )
    )
    assert [(a["title"], a["data-command"]) for tag, a in tags if tag == "button"] == [(value, value)]
    assert [tag for tag, _ in tags].count("script") == 1


@given(text)
def test_junit(value):
    report = Report((Finding("x", "fail", value, value),), "gpu", target=value)
    assert len(ElementTree.fromstring(junit([report])).findall(".//failure")) == 1


@given(text)
def test_the_config(value):
    config = Config(Request((value,), driver=value, requirements=(value,)))
    assert parse_config(format_config(config), "here") == config


@given(line)
def test_the_run_table(value):
    table = {"mounts": [f"./{value}:/in:ro", "volume=a:/b"], "env": [f"A={value}", "B"], "ports": 1, "cpus": 2}
    config = Config(Request(), run=read_run_settings(table, "here"), with_files=("compose",))
    assert parse_config(format_config(config), "here") == config


@pytest.fixture(scope="module")
def makefile(tmp_path_factory):
    """Its engine prints each argument on a line."""
    folder = tmp_path_factory.mktemp("make")
    (folder / "run").mkdir()
    (folder / "run/stale.sh").touch()
    (folder / "engine").write_text('#!/bin/sh\n[ "$1" != run ] || printf "%s\\n" "$@"\n')
    (folder / "engine").chmod(0o755)
    return folder


@settings(max_examples=40)
@given(line.filter(lambda value: value == value.strip()))
def test_a_makefile(makefile, value):
    project = makefile / f"p{value}".replace("/", "")
    project.mkdir(exist_ok=True)
    run = read_run_settings({"env": f"A={value}", "mounts": f"./{value}:/in"}, "here")
    launch = Launch("", "a:1", "linux/amd64", settings=run)
    (makefile / "Makefile").write_text(starting_files(launch, TEMPLATES, ())["Makefile"])
    command = ["make", "-s", "run", "ENGINE=./engine", f"PROJECT={project}", f"CMD={value}"]
    words = shell(*command, cwd=makefile, env={**os.environ, "XDG_CACHE_HOME": str(makefile)}).splitlines()
    assert words[-3:] == ["sh", "-c", value]
    assert {f"{project}:/workspace", f"A={value}"} <= set(words)
    assert next(csv.reader([words[words.index("--mount") + 1]]))[1] == f"source={makefile}/./{value}"
