"""What GitHub and GitLab require of a pipeline. Neither service is asked."""

import re
from pathlib import Path

import pytest
import yaml

from envbuild.workflows.ci import write_pipeline
from tests.support.making import HEADLINE, make_here


@pytest.fixture
def written(small, monkeypatch):
    Path("r.txt").write_text("-f http://me:${TOKEN}@127.0.0.1:9/jax-releases\n")
    with monkeypatch.context() as patch:
        patch.setenv("TOKEN", "a")
        make_here(*HEADLINE, "-r", "r.txt")

    def pipeline(system):
        path = write_pipeline(system, Path("gpu-env"), force=True).partition(";")[0]
        return yaml.safe_load(Path(path).read_text())

    return pipeline


def test_gitlab_jobs_are_in_the_projects_stages_and_smoke_is_only_where_its_build_is(written):
    for main, meant in {
        "job: {script: [a]}": ["build", "test"],
        "stages: [lint, build, test]": ["build", "test"],
        "stages: [test, build]": ["build", "build"],
        "spec: {}\n---\nstages: [.pre, check, ship]\njob: {script: !reference [.a, script]}": ["check", "check"],
    }.items():
        Path(".gitlab-ci.yml").write_text(main)
        jobs = written("gitlab")
        assert [jobs[f"envbuild-{job}-1"]["stage"] for job in ("build", "smoke")] == meant
    assert "rules" not in jobs["envbuild-build-1"]  # so it is in the pipelines of branches and tags
    assert jobs["envbuild-smoke-1"]["rules"] == [{"if": "$GPU_RUNNER && ($CI_COMMIT_BRANCH || $CI_COMMIT_TAG)"}]


def test_both_pass_every_secret_that_the_build_reads_and_the_drift_check_needs_none(written):
    read = set(re.findall(r"type=secret,id=(\w+)", Path("gpu-env/Dockerfile").read_text()))
    script = " ".join(written("gitlab")["envbuild-build-1"]["script"])
    assert set(re.findall(r"--secret id=(\w+),env=", script)) == read == {"index", "netrc", "ca"}
    step = next(step for step in written("github")["jobs"]["build"]["steps"] if "build-push" in step.get("uses", ""))
    passed = dict(line.split("=") for line in step["with"]["secret-envs"].split())
    assert set(passed) == read
    assert set(passed.values()) == set(step["env"])
    assert make_here("--locked")["exit"] == 0
