"""A small environment in real Docker and Podman. torch is a stand-in wheel; the rest is real."""

import json
import os
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from tests.support.index import Index, sdist, torch_wheel, wheel
from tests.support.running import result, run, shell

pytestmark = pytest.mark.engine
PASSWORD = "correct-horse-battery"
VALUE = """a "b" $HOME `c` \\ {{ d }} #e"""


@pytest.fixture(scope="module")
def server():
    served = Index(login=f"me:{PASSWORD}")
    served.add("whl/cu126", torch_wheel("2.14.1+cu126", "12.6", "sm_80", library="plain.so"))
    served.add("whl/cu126", torch_wheel("2.14.0+cu126", "12.6", "sm_70"))  # not what the matrix documents
    served.add("simple", wheel("private", "1.0"), wheel("late", "1.0"))
    script = "from setuptools import setup\nsetup(name='fromsource', version='1.0', py_modules=['fromsource'])"
    served.add("simple", sdist("fromsource", "1.0", {"setup.py": script, "fromsource.py": ""}))
    yield served
    served.close()


def make(folder, server, release="2.14.1", packages="private\nfromsource\n"):
    (folder / "gpu-env").mkdir(parents=True, exist_ok=True)
    (folder / "r.txt").write_text(
        f"--extra-index-url {server.url.replace('//', f'//me:{PASSWORD}@')}/simple\n{packages}"
        "# ${A_VARIABLE} does not excuse the login above\n"
    )
    settings = {
        "gpu": "a100",
        "framework": f"torch=={release}+cu126",
        "python": "3.11",
        "platform": platform.machine(),
        "requirements": "../r.txt",
        "framework_index": f"{server.url}/whl",
        "base_image": os.environ["ENVBUILD_TEST_BASE"],
        "source": True,
        "env.ODD": VALUE,
        "env.PATH": "/workspace/bin:$PATH",
    }
    (folder / "gpu-env/envbuild.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    )
    made = result("make", cwd=folder)
    assert made["verdict"] == "ok", made["text"]
    return made


def build(folder, *options):
    return result("build", "--apt-mirror", "base", "--network", "host", *options, cwd=folder)


@pytest.fixture(scope="module")
def built(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("a projéct")
    (folder / "train.py").write_text("print('source')")
    (folder / ".env").write_text(f"KEY={PASSWORD}")
    assert "@sha256:" in make(folder, server)["base"]
    shell("chmod", "-R", "go=", folder / "gpu-env/smoke")  # as a checkout under umask 077
    made = build(folder, "--sbom", folder.parent / "sbom.json")
    assert made["verdict"] == "ok", made["text"]
    return {**made, "folder": folder}


def inside(image, command, engine="docker"):
    return shell(engine, "run", "--rm", image, "sh", "-c", command).strip()


@pytest.mark.slow
def test_a_source_package_with_a_range_that_todays_tools_refuse_builds(tmp_path, server):
    script = "from setuptools import setup\nsetup(name='old', version='1', install_requires=['late>=1.'])"
    about = "Metadata-Version: 2.2\nName: old\nVersion: 1\n"
    server.add("simple", sdist("old", "1", {"setup.py": script, "PKG-INFO": about, "old.py": "print('here')"}))
    make(tmp_path, server, packages="old\n")
    assert inside(build(tmp_path)["image"], "python -c 'import old'") == "here"


def test_the_image(built):
    image = built["image"]
    assert built["audit"]["packages"][0]["support"] == {"A100": "machine-code"}
    assert (
        inside(
            image, "id -u; python -c 'import torch, private, fromsource'; python train.py; command -v uv || echo no uv"
        )
        == "1000\nsource\nno uv"
    )
    assert inside(image, "printenv ODD NVIDIA_DRIVER_CAPABILITIES") == f"{VALUE}\ncompute,utility"
    assert inside(image, "printenv PATH").startswith("/workspace/bin:/opt/venv/bin:")
    assert "--junit" in shell(
        "docker", "run", "--rm", "--user", "4321", image, "python", "/opt/envbuild/smoke", "--help"
    )
    inside(image, "echo '#include <Python.h>' | g++ -x c++ -fsyntax-only -I/usr/include/python3.11 -")
    assert shell("docker", "inspect", "--format", '{{index .Config.Labels "envbuild.cuda"}}', image).strip() == "12.6"


def test_the_standard_library_is_compiled_and_lcuda_links_with_no_driver(built):
    script = """
    set -e
    python -c 'import argparse, os; assert os.path.exists(argparse.__cached__)'
    echo | gcc -shared -x c - -lcuda -o /tmp/launcher.so
    ldconfig -p | grep -o '/.*libcuda.so.*'
    """
    assert inside(built["image"], script) == "/opt/cuda/stubs/libbeside-libcuda.so"


def test_the_password_is_in_no_file_layer_history_or_output(built):
    assert PASSWORD not in str(built) + shell("docker", "history", "--no-trunc", built["image"])
    assert not [
        path for path in (built["folder"] / "gpu-env").rglob("*") if path.is_file() and PASSWORD in path.read_text()
    ]
    found = subprocess.run(
        f"docker save {built['image']} | grep -c -a -e {PASSWORD} -e no-such-text", shell=True, capture_output=True
    )
    assert found.stdout.strip() == b"0"
    assert (
        subprocess.run(f"docker save {built['image']} | grep -q -a fromsource", shell=True).returncode == 0
    )  # the search does see inside


def test_the_list_of_contents(built):
    purls = [
        part.get("purl", "") for part in json.loads((built["folder"].parent / "sbom.json").read_text())["components"]
    ]
    assert (
        JsonStrictValidator(SchemaVersion.V1_5).validate_str((built["folder"].parent / "sbom.json").read_text()) is None
    )
    assert "pkg:pypi/torch@2.14.1%2Bcu126" in purls
    assert any(purl.startswith("pkg:deb/debian/gcc@") for purl in purls)


def test_audit_and_smoke(built):
    folder = built["folder"]
    assert result("audit", built["image"], "--gpu", "h100")["causes"] == ["arch-too-new"]
    smoke = result("smoke", "--on", "local", "--on", os.environ["DOCKER_HOST"], cwd=folder)
    assert (smoke["exit"], smoke["causes"], smoke["gpu_validated"]) == (3, ["no-gpu-access"] * 2, False)
    smoke = result("smoke", "--device", "cpu", "--only", "matmul-float32", cwd=folder)
    assert (smoke["exit"], smoke["causes"]) == (0, ["no-gpu-validated"])
    assert smoke["targets"][0]["lock"].startswith("sha256:")


def test_the_makefile_needs_only_make_and_docker(built, tmp_path):
    folder = built["folder"]
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}\n")
    for tool in ("make", "docker", "sh", "id", "cut"):
        (tmp_path / tool).symlink_to(shell("sh", "-c", f"command -v {tool}").strip())
    command, bare = ["make", "-s", "-C", folder / "gpu-env"], {**os.environ, "PATH": str(tmp_path)}
    shell(*command, "build", "APT_MIRROR=base", "BUILD_FLAGS=--network host", f"NETRC={tmp_path}/netrc", env=bare)
    os.chown(folder, 4321, 4321)
    (tmp_path / "id").unlink()
    (tmp_path / "id").write_text("#!/bin/sh\necho 4321\n")  # as a user whom the image has never heard of
    (tmp_path / "id").chmod(0o755)
    shell(
        *command,
        "run",
        "GPUS=none",
        "CMD=touch made ~/.cache && python -c 'import getpass; getpass.getuser()'",
        env=bare,
    )
    assert (folder / "made").stat().st_uid == 4321
    assert shell(*command, "shell", "GPUS=none", input="pwd", env=bare).strip() == "/workspace"
    smoke = subprocess.run([*command, "smoke", "GPUS=none"], capture_output=True, text=True, env=bare)
    assert smoke.returncode
    assert "no-gpu-access" in smoke.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_container(built, tmp_path, number):
    def containers():
        return shell("docker", "ps", "--all", "--quiet", "--filter", f"ancestor={built['image']}")

    (tmp_path / "slow.py").write_text("import time; time.sleep(600)")
    command = [
        sys.executable,
        "-m",
        "envbuild",
        "smoke",
        "--device",
        "cpu",
        "--only",
        "none",
        "--check",
        tmp_path / "slow.py",
    ]
    with subprocess.Popen(
        command, cwd=built["folder"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        while not containers():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert not containers()


def test_a_new_package_costs_no_large_layer_and_a_changed_wheel_fails_on_its_hash(built, server, tmp_path):
    def layers(image):
        return json.loads(shell("docker", "inspect", "--format", "{{json .RootFS.Layers}}", image))

    make(tmp_path, server, packages="private\nfromsource\nlate\n")
    path = "/simple/late-1.0-py3-none-any.whl"
    genuine, server.files[path] = server.files[path], wheel("late", "1.0", files={"late.py": "changed"})[1]
    assert build(tmp_path)["causes"] == ["hash-mismatch"]
    server.files[path], server.requests[:] = genuine, []
    with (tmp_path / "r.txt").open("a") as file:
        file.write("not-locked-yet\n")
    again = build(tmp_path, "--no-audit")
    assert again["causes"] == ["drift"]
    assert "r.txt" in again["text"]
    assert not [path for path in server.requests if "torch" in path]
    assert layers(again["image"])[:9] == layers(built["image"])[:9]


def test_the_build_fails_if_the_wheel_lacks_the_architecture(server, tmp_path):
    make(tmp_path, server, release="2.14.0", packages="")
    made = build(tmp_path)
    assert (made["exit"], made["causes"]) == (1, ["arch-too-new"])
    unchecked = build(tmp_path, "--no-check", "--no-audit")
    assert (unchecked["verdict"], unchecked["causes"]) == ("warn", ["imports-unproven"])


@pytest.mark.slow
def test_podman_builds_the_same_files_twice_and_pushes(server, tmp_path):
    make(tmp_path, server, packages="private\n")
    tag = os.environ["ENVBUILD_TEST_BASE"].replace("stand-in", "pushed")
    made = build(tmp_path, "--engine", "podman", "--verify", "--tag", tag, "--push")
    assert made["verdict"] == "ok", made["text"]
    assert made["pushed"][0].startswith(tag.rpartition(":")[0] + "@sha256:")
    assert result("smoke", "--on", "podman", cwd=tmp_path)["causes"] == ["no-gpu-access"]
    assert inside(made["image"], "printenv ODD", "podman") == VALUE
    line = ["run", "--on", "podman", "--", "sh", "-c", "cat r.txt; exit 42"]
    ran = run(*line, cwd=tmp_path, env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert ran.returncode == 42
    assert "private" in ran.stdout


def test_verify_names_a_file_that_differs(tmp_path, server):
    make(tmp_path, server, packages="")
    Path(tmp_path, "gpu-env/Dockerfile").write_text(f"FROM {os.environ['ENVBUILD_TEST_BASE']}\nRUN date +%N > /stamp\n")
    made = build(tmp_path, "--verify", "--no-audit")
    assert made["causes"] == ["not-reproducible"]
    assert made["text"].split()[-1] == "/stamp"
