"""Benchmarks, as ratios within one run. envbuild is installed from a wheel, as people have it."""

import argparse
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from tools import bench_trial, bench_way
from tools.bench_way import PLAIN_DOCKERFILE
from tools.scaling import BASE, reading, scaling
from tools.timing import Command, Cost, in_turn, once, ratio, report

SCRATCH = Path(".scratch/bench").resolve()
ENVBUILD, PYTHON = SCRATCH / "venv/bin/envbuild", SCRATCH / "venv/bin/python"
UV = [find_uv_bin(), "--quiet", "--system-certs"]


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _venv_with(folder: str, *packages: str) -> Path:
    subprocess.run([*UV, "venv", "--allow-existing", "--python", sys.executable, SCRATCH / folder], check=True)
    subprocess.run(
        [*UV, "pip", "install", "--no-cache", "--compile-bytecode", "--python", SCRATCH / folder, *packages], check=True
    )
    return SCRATCH / folder


def headline(folder: Path) -> list[str | Path]:
    base = ["--python", "3.11", "--base-image", os.environ["ENVBUILD_TEST_BASE"]]
    return [ENVBUILD, "make", "--gpu", "a100", "--framework", "torch", *base, "--out", folder]


def _build(folder: Path, *options: str) -> Cost:
    usual = ["--no-audit", "--apt-mirror", "base", "--network", "host", "--tag", "bench-ours"]
    return once([ENVBUILD, "build", folder, *usual, *options])


def check() -> Iterator[bool]:
    for framework, code in (("torch", 0), ("torch==1.12.1", 1)):
        command: Command = [ENVBUILD, "check", "--gpu", "a100", "--framework", framework]
        ours, bare = in_turn(41, partial(once, command, [code]), partial(once, [PYTHON, "-c", "import click"]))
        yield ratio(f"check {framework} / import click", ours, bare, most=2.5)


def make() -> Iterator[bool]:
    (SCRATCH / "lock.in").write_text("torch==2.16.0\nnumpy\npip\n")
    target = ["--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_36", "--python", str(PYTHON)]
    compile_ = [*UV, "pip", "compile", str(SCRATCH / "lock.in"), "--generate-hashes", *target]

    def fresh(command: Command, cache: str) -> Cost:
        shutil.rmtree(SCRATCH / "folder", ignore_errors=True)
        return once(command, env={**os.environ, "UV_NO_CACHE": str(cache == "cold").lower()})

    for cache in ("cold", "warm"):
        ours, bare = in_turn(9, partial(fresh, headline(SCRATCH / "folder"), cache), partial(fresh, compile_, cache))
        yield ratio(f"make / uv pip compile, {cache} cache", ours, bare, most=1.5)


def capped() -> Iterator[bool]:
    """transformers holds tokenizers below its newest release."""
    listing, folder = SCRATCH / "capped/requirements.txt", SCRATCH / "capped/gpu-env"
    listing.parent.mkdir(exist_ok=True)
    listing.write_text("torch\ntransformers\ntokenizers\n")
    target = ["--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_36", "--python", str(PYTHON)]

    def ours() -> Cost:
        shutil.rmtree(folder, ignore_errors=True)
        return once([ENVBUILD, "make", "--gpu", "a100", "-r", listing, "--out", folder, "--base-image", BASE])

    made, bare = in_turn(5, ours, lambda: once([*UV, "pip", "compile", listing, "--generate-hashes", *target]))
    detail = f"{made.processor:.2f} s against {bare.processor:.2f} s"
    yield report("make with a capped package / uv, processor time", made.processor / bare.processor, detail, most=3)


def run() -> Iterator[bool]:
    from tools import bench_run

    return bench_run.run(ENVBUILD, SCRATCH)


def install() -> Iterator[bool]:
    """Into a new virtual environment, with the wheels in uv's cache and with none."""
    folder, venv = SCRATCH / "installed", SCRATCH / "installed-venv"
    once(headline(folder))
    ours: Command = [ENVBUILD, "install", folder, "--venv", venv, "--no-check"]
    create = shlex.join([*UV, "venv", "--python", str(PYTHON), str(venv)])
    sync = shlex.join([*UV, "pip", "sync", "--require-hashes", "--python", str(venv), f"{folder}/requirements.lock"])

    def fresh(command: Command, cache: str) -> Cost:
        shutil.rmtree(venv, ignore_errors=True)
        if cache == "cold":
            shutil.rmtree(SCRATCH / "uv-cache", ignore_errors=True)
        return once(command, env={**os.environ, "UV_CACHE_DIR": str(SCRATCH / "uv-cache")})

    for cache, rounds in (("cold", 3), ("warm", 7)):
        theirs = ["sh", "-c", f"{create} && {sync}"]
        made, bare = in_turn(rounds, partial(fresh, ours, cache), partial(fresh, theirs, cache))
        yield ratio(f"install / uv's own, {cache} cache", made, bare, most=1.2)


def repository() -> Iterator[bool]:
    return reading(ENVBUILD, SCRATCH)


def scale() -> Iterator[bool]:
    return scaling(ENVBUILD, SCRATCH)


def diagnose() -> Iterator[bool]:
    generator = random.Random(0)
    line = "[rank{}]: Epoch {} step {} loss={:.4f} lr={:.2e} on cuda:0, sample {}\n"
    words = ["".join(generator.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(200)]
    block = "".join(
        line.format(n % 8, n // 999, n, generator.random(), generator.random(), generator.choice(words))
        for n in range(14_000)
    )
    # A megabyte at a time, because a child's peak memory counts its parent's.
    for name, count, text in (("10", 10, block), ("100", 100, block), ("line", 50, block.replace("\n", " "))):
        with (SCRATCH / f"{name}.log").open("w") as log:
            log.writelines([text[:1_000_000]] * count + [" CUDA out of memory\n"])
    small, large, one_line = (
        once([ENVBUILD, "diagnose", SCRATCH / f"{name}.log"], [1]) for name in ("10", "100", "line")
    )
    yield ratio("diagnose 100 MB / 10 MB", large, small, most=12)
    yield ratio("diagnose one 50 MB line / 100 MB", one_line, large, most=12)
    yield report("diagnose, MB of memory", max(large.megabytes, one_line.megabytes), "peak", most=150)


def doctor() -> Iterator[bool]:
    peer, smi = _venv_with("peer", "env-doctor"), SCRATCH / "smi/nvidia-smi"
    smi.parent.mkdir(exist_ok=True)
    smi.write_text(
        '#!/bin/sh\ncase "$1" in --query-gpu=name,driver*) '
        'echo "NVIDIA A100-SXM4-40GB, 535.104.05, 40960, Disabled, 8.0" ;;\n'
        '*) echo "| NVIDIA-SMI 535.104.05  Driver Version: 535.104.05  CUDA Version: 12.2 |" ;; esac\n'
    )
    smi.chmod(0o755)
    environment = {**os.environ, "PATH": f"{smi.parent}:{peer}/bin:{os.environ['PATH']}", "HOME": str(SCRATCH)}
    offline: list[str | Path] = ["unshare", "--net"]
    ours, theirs = in_turn(
        15,
        lambda: once([*offline, ENVBUILD, "doctor"], env=environment),
        lambda: once([*offline, peer / "bin/env-doctor", "check"], [0, 1, 2], env=environment),
    )
    yield ratio("env-doctor check / doctor", theirs, ours, least=2)


def build() -> Iterator[bool]:
    base, folder, plain = os.environ["ENVBUILD_TEST_BASE"], SCRATCH / "image", SCRATCH / "plain"
    once(headline(folder))
    plain.mkdir(exist_ok=True)
    (plain / "Dockerfile").write_text(PLAIN_DOCKERFILE.format(base=base))
    ca = os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")

    def both(*options: str) -> tuple[Cost, Cost]:
        (plain / "requirements.txt").write_text(
            "\n".join(re.findall(r"^\S+==\S+", (folder / "requirements.lock").read_text(), re.M))
        )
        ours = _build(folder, *options)
        command = [
            "docker",
            "build",
            "--network",
            "host",
            "--secret",
            f"id=ca,src={ca}",
            "--tag",
            "bench-plain",
            *options,
            str(plain),
        ]
        return ours, once(command, env={**os.environ, "DOCKER_BUILDKIT": "1"})

    both("--no-cache")
    size = {
        name: int(output("docker", "inspect", "--format", "{{.Size}}", name)) / 1e6
        for name in (base, "bench-ours", "bench-plain")
    }
    packages = {
        name: int(output("docker", "run", "--rm", name, "du", "-sb", "/opt/venv").split()[0]) / 1e6
        for name in ("bench-ours", "bench-plain")
    }
    ours, compiler = (size[name] - size[base] - packages[name] for name in packages)
    yield report(
        "MB beyond base and packages",
        ours,
        f"the limit is the plain image's, which is its compiler; {size['bench-ours']:.0f} MB in all",
        most=round(compiler),
    )
    with (folder / "envbuild.toml").open("a") as config:
        config.write('packages = ["six"]\n')
    once([ENVBUILD, "make", "--out", folder])
    yield ratio("rebuild with one more package / plain pip's", *both(), most=0.1)
    output("docker", "rmi", "bench-plain")


def audit() -> Iterator[bool]:
    once(headline(SCRATCH / "image"))
    _build(SCRATCH / "image")
    cuobjdump = next(_venv_with("cuobjdump", "nvidia-cuda-cuobjdump").rglob("bin/cuobjdump"))
    container = output("docker", "create", "bench-ours").strip()
    try:
        ours, export = in_turn(
            3,
            lambda: once([ENVBUILD, "audit", "bench-ours", "--gpu", "a100"]),
            lambda: once(["sh", "-c", f"docker export {container} | cat"]),
        )
        yield ratio("audit of an image / docker export", ours, export, most=1.5)
        site = "/opt/venv/lib/python3.11/site-packages"
        for part in ("torch/lib", "nvidia/cudnn/lib", "nvidia/cu13/lib"):
            output("docker", "cp", f"{container}:{site}/{part}/.", SCRATCH / "libraries")
    finally:
        output("docker", "rm", container)
    library = SCRATCH / "libraries/libtorch_cuda.so"
    ours, theirs = in_turn(
        3,
        lambda: once([ENVBUILD, "audit", library, "--gpu", "a100"]),
        lambda: once([cuobjdump, "-lelf", "-lptx", library]),
    )
    yield ratio("cuobjdump / audit of libtorch_cuda.so", theirs, ours, least=30)
    yield report(
        "audit of libtorch_cuda.so, MB of memory", ours.megabytes, f"cuobjdump takes {theirs.megabytes:.0f}", most=150
    )
    yield from _agreement(cuobjdump)


def _agreement(cuobjdump: Path) -> Iterator[bool]:
    """cuobjdump's listing spells a family target without its `f`, and needs -all for relocatable code."""
    audited = subprocess.run([ENVBUILD, "audit", SCRATCH / "libraries", "--json"], capture_output=True).stdout
    same = []
    for file in (file for package in json.loads(audited)["packages"] for file in package["files"]):
        listed = subprocess.run([cuobjdump, "-all", "-lelf", "-lptx", file["path"]], capture_output=True, text=True)
        theirs = {
            ("sm_" if kind == "cubin" else "compute_") + arch
            for arch, kind in re.findall(r"sm_(\d+a?)f?\.(cubin|ptx)", listed.stdout)
        }
        if "fatal" not in listed.stderr:
            same.append(theirs == {arch.removesuffix("f") for arch in file["archs"]})
    yield report(
        "libraries whose architectures equal cuobjdump's",
        sum(same),
        f"of {len(same)} that it reads",
        least=max(10, len(same)),
    )


def watch() -> Iterator[bool]:
    yield from bench_trial.watch(SCRATCH / "watch")


def venv() -> Iterator[bool]:
    return bench_way.in_a_venv(ENVBUILD, SCRATCH)


def image() -> Iterator[bool]:
    return bench_way.in_an_image(ENVBUILD, SCRATCH)


def slowest() -> Iterator[bool]:
    if folder := os.environ.get("ENVBUILD_BENCH_REPOSITORIES"):
        yield from bench_way.slowest(ENVBUILD, Path(folder))


def main() -> int:
    every = (check, make, capped, repository, diagnose, doctor, build, audit, install, run, watch, scale)
    benchmarks = {one.__name__: one for one in (*every, venv, image, slowest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(benchmarks))
    names = parser.parse_args().names or benchmarks
    SCRATCH.mkdir(parents=True, exist_ok=True)
    try:
        _venv_with("venv", ".")
        return sum(not met for name in names for met in benchmarks[name]()) > 0
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    sys.exit(main())
