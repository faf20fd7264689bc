"""Each example, trained by following its guide."""

import os
import sys

import pytest
from uv import find_uv_bin

from tests.support.guides import Step, follow, require_learning, steps
from tests.support.running import PINNED_BASE, ROOT, run, shell, summarised

pytestmark = pytest.mark.full
PLANS = {
    "jax-spirals": "--gpu a100 --driver 535",
    "tensorflow-1": "--gpu v100",
    "torch-extension": "--gpu a100 --driver 580",
}
TRAINS = ["device: cpu"]


def stand_in(example):
    python = "3.7" if example == "tensorflow-1" else "3.12"
    shell(ROOT / "tools/engines.sh", "base", python)
    return os.environ["ENVBUILD_TEST_BASE"].replace(":3.11", f":{python}")


def require_first_steps(folder, *options):
    (example,) = [path.parent for path in folder.glob("examples/*/gpu-env")]
    done = run(
        "smoke", "--device", "cpu", "--only", "first-steps", *options, "--json", "--", "python", "train.py", cwd=example
    )
    smoked = summarised(done.stdout, done.returncode, done.stderr)
    assert smoked["causes"] == ["no-gpu-validated"], smoked["text"]
    assert smoked["training"]["steps"] == 3


def planned(example):
    return [Step(f"cd examples/{example}", []), Step(f"envbuild make {PLANS[example]}", [])]


@pytest.mark.engine
@pytest.mark.parametrize("guide", ["new-project", "old-repository"])
def test_a_guide_that_trains_in_an_image(guide, tmp_path):
    require_learning(follow(steps(ROOT / f"docs/guides/{guide}.md"), tmp_path, stand_in))
    require_first_steps(tmp_path)


@pytest.mark.engine
def test_the_extension_in_an_image(tmp_path):
    train = Step("envbuild run -- python train.py", TRAINS)
    require_learning(follow([*planned("torch-extension"), train], tmp_path, stand_in))
    require_first_steps(tmp_path)


def test_the_guide_with_no_docker(tmp_path):
    require_learning(follow(steps(ROOT / "docs/guides/no-docker.md"), tmp_path, lambda _: PINNED_BASE))
    require_first_steps(tmp_path, "--venv", ".venv")


@pytest.mark.parametrize("example", ["jax-spirals", "tensorflow-1"])
def test_another_example_with_no_docker(example, tmp_path):
    train = [Step("envbuild install --venv .venv", []), Step("envbuild run --venv .venv -- python train.py", TRAINS)]
    require_learning(follow([*planned(example), *train], tmp_path, lambda _: PINNED_BASE))
    require_first_steps(tmp_path, "--venv", ".venv")


def test_the_team_guide_with_no_route_on_the_cluster(tmp_path):
    """From the bundle on, each command has a network namespace of its own and an empty cache."""
    cut_off = f"unshare --map-root-user --net env XDG_CACHE_HOME={tmp_path}/cache UV_CACHE_DIR={tmp_path}/cache/uv "
    listed = steps(ROOT / "docs/guides/team.md")
    listed = [step._replace(command=cut_off + step.command) if ".venv" in step.command else step for step in listed]
    printed = follow(listed, tmp_path, lambda _: PINNED_BASE)
    for training in printed.split("device: cpu")[1:]:
        require_learning(training)
    assert printed.count("device: cpu") == 2
    for system in ("aarch64-apple-darwin", "x86_64-pc-windows-msvc"):
        lock = tmp_path / "examples/jax-spirals/gpu-env/requirements-cpu.lock"
        options = ["--python", sys.executable, "--python-platform", system, "--target", tmp_path / system]
        shell(find_uv_bin(), "--system-certs", "pip", "install", "--require-hashes", *options, "-r", lock)
