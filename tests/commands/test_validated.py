"""The record of what has run on a GPU, and adding to it."""

import json

import pytest

from envbuild.matrix.locate import user_matrix
from tests.support.running import FIXTURES, result, run

H100 = FIXTURES / "h100"
A100 = {"index": 0, "name": "NVIDIA A100-SXM4-40GB", "capability": "8.0", "memory_mib": 40960}


@pytest.fixture
def report(tmp_path):
    """A real report, moved to another GPU."""

    def write(source="smoke-torch.json", **changes):
        data = json.loads((H100 / source).read_text())
        data["targets"][0].update({"gpus": [A100], **changes})
        (tmp_path / "report.json").write_text(json.dumps(data), encoding="utf-16")  # as PowerShell's > writes it
        return tmp_path / "report.json"

    return write


def validated(framework, *options, **more):
    cells = result("matrix", "--framework", framework, "--gpu", "a100", "--gpu", "a30", *options, **more)["cells"]
    return [(cell["version"], cell["gpu"], cell["label"]) for cell in cells if cell["evidence"] == "validated"]


def test_the_shipped_runs_are_told_from_measured_cells(tmp_path):
    answer = result("matrix", "--gpu", "h100")
    cells = {(cell["framework"], cell["version"]): cell for cell in answer["cells"]}
    assert {key for key, cell in cells.items() if "*" in cell["label"]} == {("torch", "2.11.0")}
    assert "another build, for CUDA 13" in cells["jax", "0.11.2"]["reason"]  # make chooses the one for CUDA 12
    assert [cells["torch", release]["evidence"] for release in ("2.11.0", "2.10.0")] == ["validated", "measured"]
    assert {run["where"] for run in answer["validated"]} == {"host", "image"}
    run("matrix", "--gpu", "h100", "--html", tmp_path / "m.html")
    page = (tmp_path / "m.html").read_text()
    assert page.count('class="ok validated"') == 1
    assert "<td>torch 2.11.0</td>" in page


def test_a_report_validates_that_build_on_that_gpu_and_no_other(report):
    assert validated("torch") == []
    assert len(result("matrix", "add", report())["added"]) == 1
    assert validated("torch") == [("2.11.0", "A100", "13.0*")]
    assert validated("torch", "--driver", "570") == []  # which gets a build for CUDA 12
    before = (user_matrix() / "validated.toml").read_text()
    assert result("matrix", "add", report())["added"] == []
    assert (user_matrix() / "validated.toml").read_text() == before


def test_a_teams_folder_and_runs_whose_build_is_not_known(report, tmp_path):
    team = {"ENVBUILD_MATRIX": tmp_path / "team"}
    for source, changes in (("smoke-jax.json", {}), ("smoke-torch.json", {"frameworks": {"torch": "2.11.0"}})):
        (added,) = result("matrix", "add", report(source, **changes), "--into", tmp_path / "team")["added"]
        assert added["cuda"] == ""
        assert validated(added["framework"], env=team) == []
    result("matrix", "add", report("smoke-jax-image.json", built_with={"jax": "12"}), "--into", tmp_path / "team")
    assert validated("jax", env=team) == [("0.11.2", "A100", "12.9*")]
    assert (tmp_path / "team/validated.toml").read_text().count("A100") == 3


STEP = {"name": "elementwise", "layer": "kernel", "gpu": 0, "status": "pass", "seconds": 1}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"gpu_validated": False}, "validates no GPU"),
        ({"device": "cpu"}, "validates no GPU"),
        ({"steps": [STEP]}, "partial run"),
        ({"steps": [{**STEP, "name": 'a"\n[b'}]}, "not a report"),
        ({"frameworks": {"../torch": "1"}}, "not a framework"),
        ({"frameworks": {"torch": "new"}}, "not a report"),
        ({"gpus": 3}, "not a report"),
    ],
)
def test_what_validates_nothing_is_refused(report, changes, words):
    answer = result("matrix", "add", H100 / "smoke-jax-image.json", report(**changes))
    assert answer["exit"] == 2
    assert words in answer["text"]
    assert not (user_matrix() / "validated.toml").exists()
