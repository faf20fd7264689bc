"""Small projects with a history, beside a loopback index whose files have dates."""

import os
from pathlib import Path

import tomli

from tests.support.index import torch_wheel, wheel
from tests.support.running import PINNED_BASE, result, shell

TRAINS = "import torch\n{}\nif __name__ == '__main__':\n    torch.optim.SGD().step()\n"


def write(files, root="."):
    for name, text in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text)


def commit(day, files, root="."):
    write(files, root)
    git = ["git", "-C", root, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    when = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    shell(*git, "init", "-q")
    shell(*git, "add", "--", *files)
    shell(*git, "commit", "-qm", "work", env={**os.environ, **when})


def light_torch(version, requires=()):
    """It imports with no NumPy."""
    return wheel("torch", version, requires)


def fill(index):
    """Some years of releases, under real version numbers."""
    years = {
        "2020-01-20": {"pip": "20.0", "setuptools": "45.0", "wheel": "0.33", "numpy": "1.18.1", "tqdm": "4.41"},
        "2022-08-10": {"numpy": "1.23.2", "tqdm": "4.64", "pyyaml": "6.0", "setuptools": "65.0", "editables": "0.3"},
        "2023-12-15": {"numpy": "1.26.2", "tqdm": "4.66"},
        "2026-01-25": {"numpy": "2.4.1", "tqdm": "4.68"},
    }
    for day, releases in years.items():
        for name, version in releases.items():
            files = {"yaml/__init__.py": ""} if name == "pyyaml" else None
            index.add("simple", wheel(name, version, files=files), on=day)
    torches = {"1.12.1": "2022-08-05", "1.13.1": "2022-12-15", "2.1.2": "2023-12-14", "2.10.0": "2026-01-21"}
    visions = {"1.12.1": "0.13.1", "1.13.1": "0.14.1", "2.1.2": "0.16.2", "2.10.0": "0.25.0"}
    for version, day in torches.items():
        requires = ["typing-extensions>=4.4"] if version != "1.12.1" else []
        index.add("simple", light_torch(version, requires), on=day)
        index.add("simple", wheel("torchvision", visions[version], [f"torch=={version}"]), on=day)
        index.add(
            "simple", wheel("torchaudio", version.replace("1.1", "0.1", version < "2"), [f"torch=={version}"]), on=day
        )
    index.add("simple", wheel("typing-extensions", "4.4"), on="2022-10-07")
    index.add("simple", wheel("typing-extensions", "4.15"), on="2025-08-25")
    index.add("whl/cu116", torch_wheel("1.12.1+cu116", "11.6", "sm_80"))


def make(*options, gpu="a100", **more):
    return result("make", "--gpu", gpu, "--driver", "580", "--pypi-only", "--base-image", PINNED_BASE, *options, **more)


def config(folder="gpu-env"):
    return tomli.loads(Path(folder, "envbuild.toml").read_text())


def settled(folder="gpu-env"):
    """The request with all that envbuild decided."""
    return tomli.loads(Path(folder, "envbuild.lock").read_text())["request"]


def said(made):
    plan = made["plan"]
    return "\n".join([*plan["notes"], *(f"{one['key']} = {one['value']}: {one['reason']}" for one in plan["inferred"])])
