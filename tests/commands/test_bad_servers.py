"""An index that is busy, breaks off or stalls: to uv, and to envbuild's own reader."""

from pathlib import Path

import pytest

from envbuild.core.errors import Unknown
from envbuild.resolve.sdist import fetch_source
from envbuild.world.index import Index
from envbuild.world.settings import Settings
from tests.support.index import sdist, wheel
from tests.support.making import HEADLINE, make

FAULTS = [429, 503, "cut", "stall"]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")


@pytest.mark.parametrize("fault", FAULTS)
def test_make_tries_again_and_then_names_the_index(small, index, fault):
    index.fault = lambda path: fault if path == "/simple/torch/" else None
    made = make(*HEADLINE)
    assert (made["exit"], made["causes"]) == (3, ["index-unreachable"])
    assert index.url in made["text"]
    assert not Path("gpu-env").exists()
    index.requests.clear()
    index.fault = lambda path: fault if path == "/simple/torch/" and index.requests.count(path) == 1 else None
    assert make(*HEADLINE, env={"UV_HTTP_TIMEOUT": 3})["exit"] == 0


def listing(url):
    return [one.version for one in Index(f"{url}/simple", Settings()).wheels("a")] == ["1"]


def ranges(url):
    index = Index(f"{url}/simple", Settings())
    with index.open(index.wheels("a")[0]) as archive:
        return "a/__init__.py" in archive.namelist()


def archive(url):
    return fetch_source(f"{url}/simple/a-1.tar.gz", Settings()).build_files == {"setup.py": "setup()"}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("read", "ending"), [(listing, "/"), (ranges, ".whl"), (archive, ".tar.gz")])
def test_our_own_reads_are_tried_a_few_times_and_then_named(index, read, ending, fault, monkeypatch):
    monkeypatch.setattr("urllib3.util.retry.Retry.get_backoff_time", lambda _: 0)
    index.add("simple", wheel("a", "1"), sdist("a", "1", {"setup.py": "setup()"}))
    index.fault = lambda path: fault if path.endswith(ending) and index.requests.count(path) == 1 else None
    assert read(index.url)
    index.requests.clear()
    index.fault = lambda path: fault if path.endswith(ending) else None
    said = {"cut": "cut short", "stall": "no answer in time"}.get(fault, f"HTTP {fault}")
    with pytest.raises(Unknown, match=f"{index.url}.*{said}"):
        read(index.url)
    assert 3 <= sum(path.endswith(ending) for path in index.requests) <= 5
