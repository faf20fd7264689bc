"""The whole way from a clone to a training's first step, and the repeated commands of a working day."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from envbuild.world.files import read_text
from tools.scaling import BASE
from tools.timing import Cost, in_turn, once, ratio, report

TRAIN = """import torch, tqdm
model = torch.nn.Linear(8, 1)
optimiser = torch.optim.AdamW(model.parameters())
if __name__ == "__main__":
    model(torch.ones(4, 8)).sum().backward()
    optimiser.step()
"""
PLAIN_DOCKERFILE = """FROM {base}
RUN apt-get update && apt-get install -y --no-install-recommends gcc g++ libpython3-dev && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /
RUN --mount=type=secret,id=ca python3 -m venv /opt/venv \\
 && /opt/venv/bin/pip install --cert /run/secrets/ca --no-cache-dir -r /requirements.txt
"""
PYTHON = "{}.{}".format(*sys.version_info)


class Clone:
    """A small torch project, with caches of its own."""

    def __init__(self, envbuild: Path, scratch: Path) -> None:
        self._top, self.folder = scratch / "way", scratch / "way/project"
        tools = [str(envbuild.parent), os.path.dirname(find_uv_bin()), os.environ["PATH"]]
        ours = {"XDG_CACHE_HOME": str(self._top / "cache"), "PATH": os.pathsep.join(tools), "APT_MIRROR": "base"}
        kept = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONDONTWRITEBYTECODE", "UV_CACHE_DIR")
        }
        self._variables = kept | ours

    def run(self, line: str) -> Cost:
        return once(["sh", "-ec", line], cwd=self.folder, env=self._variables)

    def cold(self, line: str) -> Cost:
        shutil.rmtree(self._top, ignore_errors=True)
        self.folder.mkdir(parents=True)
        (self.folder / "train.py").write_text(TRAIN)
        (self.folder / "requirements.txt").write_text("torch\nnumpy\ntqdm\n")
        os.sync()
        return self.run(line)


def _make(base: str) -> str:
    return f"envbuild make --gpu a100 --driver 580 --as-of today --python {PYTHON} --base-image {shlex.quote(base)}"


def in_a_venv(envbuild: Path, scratch: Path) -> Iterator[bool]:
    clone, install = Clone(envbuild, scratch), "envbuild install --venv .venv"
    by_pip = f"{sys.executable} -m venv .venv; .venv/bin/pip install -r requirements.txt; .venv/bin/python train.py"
    by_uv = f"uv venv -p {sys.executable}; uv --system-certs pip install -r requirements.txt; .venv/bin/python train.py"
    with_pip, with_uv = clone.cold(by_pip), clone.cold(by_uv)
    made, first = clone.cold(_make(BASE)), clone.run(install)
    trained = clone.run("envbuild run --venv .venv -- python train.py")
    print(f"       make {made.seconds:.1f} s, install {first.seconds:.1f} s, run {trained.seconds:.1f} s")
    with_ours = Cost(made.seconds + first.seconds + trained.seconds, 0, 0)
    yield ratio("clone to first step in a venv / pip", with_ours, with_pip, most=0.4)
    yield ratio("clone to first step in a venv / uv", with_ours, with_uv, most=1.3)

    click = partial(clone.run, "python -c 'import click'")
    for line in ("envbuild make", install):
        clone.run(line)
        again, bare = in_turn(21, partial(clone.run, line), click)
        yield ratio(f"{line}, with nothing changed / import click", again, bare, most=5)
    clone.run("echo six >> requirements.txt; envbuild make")
    yield ratio("install after adding a package / the first", clone.run(install), first, most=0.05)


def in_an_image(envbuild: Path, scratch: Path) -> Iterator[bool]:
    clone, base = Clone(envbuild, scratch), os.environ["ENVBUILD_TEST_BASE"]
    (scratch / "Dockerfile").write_text(PLAIN_DOCKERFILE.format(base=base))
    ca = os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")
    plain = f"DOCKER_BUILDKIT=1 docker build --no-cache --network host --secret id=ca,src={ca} -t bench-plain"
    plain += f" -f {scratch}/Dockerfile ."
    plain += "; docker run --rm --network none -v $PWD:/w bench-plain /opt/venv/bin/python /w/train.py"
    theirs = clone.cold(plain)
    subprocess.run("docker rmi bench-plain; docker builder prune --all --force", shell=True, capture_output=True)
    ours = clone.cold(f"{_make(base)}; envbuild run -- python train.py")
    clone.run("docker rmi $(make -s -C gpu-env image)")
    yield ratio("clone to first step in an image / a plain Dockerfile", ours, theirs, most=0.5)


def slowest(envbuild: Path, repositories: Path) -> Iterator[bool]:
    """`repositories` holds a checkout of each, and NAME.options for one that takes more options, such as --extra.

    Those that no stack fits on an A100 are made for a T4.
    """
    seconds = {}
    for checkout in sorted(filter(Path.is_dir, repositories.iterdir())):
        options = (read_text(repositories / f"{checkout.name}.options") or "").split()
        for gpu in ("a100", "t4"):
            command = [envbuild, "make", "--gpu", gpu, "--pypi-only", "--base-image", BASE, "--dry-run", "--force"]
            try:
                seconds[checkout.name] = once([*command, *options], cwd=checkout).seconds  # type: ignore[list-item]
            except SystemExit:
                continue
            break
    name, median = max(seconds, key=seconds.__getitem__), statistics.median(seconds.values())
    detail = f"{seconds[name]:.1f} s for {name}, against {median:.1f} s, of {len(seconds)}"
    yield report("the slowest make / the median one", seconds[name] / median, detail, most=4)
