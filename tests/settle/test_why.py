"""`envbuild why`."""

import pytest

from envbuild.folder.pins import Pin
from envbuild.resolve.uv_log import list_not_found, read_required_ranges
from tests.support.making import make_here
from tests.support.projects import write
from tests.support.running import PINNED_BASE, needs_git, result, run
from tests.support.settling import add_setting, manifest, start, uv_lock

pytestmark = [needs_git, pytest.mark.usefixtures("project")]


def reasons(package, key):
    return [(reason["source"], reason["text"]) for reason in result("why", package)[key]]


def test_it_names_who_requires_a_package_and_what_holds_it_from_the_folder_alone(index, project):
    start("pandas==2.0.3\nrich<14\n", "--project", ".", "--framework", "torch==2.10.0", code="import einops")
    add_setting('constraints = ["einops<1"]')
    make_here()
    for name in ("requirements.txt", "train.py"):
        (project / name).unlink()
    index.requests.clear()
    assert ("package", "pandas: numpy>=1.21") in reasons("NumPy", "required_by")
    assert reasons("numpy", "held_by")[0] == ("rule", "numpy<2: for pandas 2.0.3, since it is built for NumPy 1")
    assert "package" not in dict(reasons("numpy", "held_by"))
    assert reasons("rich", "required_by") == [("project", "requirements.txt:2: rich<14")]
    assert reasons("pygments", "held_by")[0] == ("package", "rich requires pygments>=2.13,<3")
    assert reasons("einops", "required_by") == [("code", "train.py:2 imports einops")]
    assert reasons("einops", "held_by")[0] == ("person", "envbuild.toml has constraints = einops<1")
    assert [source for source, _ in reasons("rich", "held_by")] == ["project", "folder", "history"]
    assert "pandas 2.0.3" in run("why", "pandas").stdout
    assert index.requests == []


def test_it_names_the_projects_lock_and_the_gpu():
    start(files={"pyproject.toml": manifest("torch", "rich"), "uv.lock": uv_lock(torch="1.12.1", rich="13.0.0")})
    assert reasons("rich", "held_by")[0] == ("project", "uv.lock has rich==13.0.0")
    source, text = reasons("torch", "held_by")[0]
    assert source == "gpu"
    assert text.startswith("torch==1.13.1: it is the nearest release that runs")


def test_it_answers_for_each_environment_of_a_matrix():
    settings = f'driver = "580"\npypi_only = true\nbase_image = "{PINNED_BASE}"\ngpu = "a100"\n'
    write({"gpu-env/envbuild.toml": settings + '[matrix]\nframework = ["torch==2.1.2", "torch==2.10.0"]\n'})
    make_here()
    answers = result("why", "torch")["environments"]
    assert sorted(answer["release"] for answer in answers.values()) == ["2.1.2", "2.10.0"]


def test_a_package_or_a_folder_that_is_not_there_is_bad_input():
    assert result("why", "rich")["exit"] == 2
    start()
    assert result("why", "rich")["exit"] == 2


@pytest.mark.parametrize(
    ("logged", "kept"),
    [
        ("b>=0.1, <1.dev0", "b>=0.1,<1"),
        ("b{python_full_version >= '3.11'}>=1.23.2", "b>=1.23.2"),
        ("b[fast]>=1, <1.5 | >=1.5+, <2", "b>=1,<2"),
        ("b>=1.0, <1.0+", "b==1.0"),
        ("b==1.0", "b==1.0"),
        ("b<2.0+", "b<=2.0"),
        ("b*", None),
        ("a[more]==1", None),
    ],
)
def test_uvs_ranges_are_written_as_pip_writes_them(logged, kept):
    log = f"DEBUG Adding transitive dependency for a==1: {logged}\nDEBUG Adding transitive dependency for a==2: b<9\n"
    assert read_required_ranges(log, {"a": Pin("a", "1")}, (), ()) == ({"a": (kept,)} if kept else {})


def test_the_interpreter_is_no_package_to_ask_an_index_about():
    log = "DEBUG No compatible version found for: Python\nDEBUG No compatible version found for: gone\n"
    assert list_not_found(log) == ["gone"]
