"""The person's own Dockerfile lines, and a default target for jobs."""

from pathlib import Path

import pytest

from tests.support.making import HEADLINE, make_here
from tests.support.projects import write
from tests.support.running import run
from tests.support.settling import add_setting

STEPS = "# a tool\r\nRUN echo one \\\r\n  two\r\nRUN <<END\r\nFROM is only text here\r\nEND\r\n"


def with_steps(text):
    make_here(*HEADLINE)
    write({"steps": text})
    add_setting('steps = "../steps"')
    return make_here()


def test_they_follow_the_packages_precede_the_checks_and_change_the_tag(small):
    first = with_steps(STEPS)
    before, _, after = Path("gpu-env/Dockerfile").read_text().partition(STEPS.replace("\r", ""))
    assert "framework.lock" in before
    assert ".lock" not in after
    assert "--image-check" in after
    write({"steps": "RUN echo three\n"})
    assert make_here("--locked")["causes"] == ["drift"]
    assert make_here()["image"] != first["image"]


@pytest.mark.parametrize(
    "text",
    [
        "FROM debian",
        "RUN echo \\\n",
        "RUN <<END\necho",
        "apt-get install jq",
        "COPY tool /usr/bin/",
        "ENV HF_TOKEN=abcdef",
        "RUN curl https://me:abcdef@example.invalid/tool",
    ],
)
def test_lines_that_would_break_the_image_or_leak_are_refused(small, text):
    refused = with_steps(text)
    assert refused["causes"] == ["bad-input"]
    assert "abcdef" not in refused["text"]


def with_target(target):
    make_here(*HEADLINE)
    file = Path("gpu-env/envbuild.toml")
    file.write_text(f'{file.read_text()}\n[run]\non = "{target}"\n')


def test_a_sites_partition_is_typed_once_and_an_image_file_is_no_registry_name(small):
    with_target("slurm:partition=site,gres=gpu:1")
    write({"env.sif": ""})
    script = run("run", "--image", "env.sif", "--dry-run", "--", "true").stdout
    assert "--partition=site" in script
    assert f" {small}/env.sif " in script
    script = run("run", "--on", "slurm:gres=gpu:4", "--image", "env.sif", "--dry-run", "--", "true").stdout
    assert "--partition=site\n#SBATCH --gres=gpu:4" in script
    assert "#SBATCH" not in run("run", "--on", "local", "--image", "env.sif", "--dry-run", "--", "true").stdout
    assert run("run", "--image", "absent.sif", "--", "true").returncode == 2


@pytest.mark.parametrize("target", ["ssh://elsewhere", "docker:host=ssh://elsewhere", "host"])
def test_a_cloned_file_cannot_send_a_job_to_another_host(small, target):
    with_target(target)
    refused = run("run", "--dry-run", "--", "true")
    assert refused.returncode == 2
    assert "takes --on" in refused.stderr
