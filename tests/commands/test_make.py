import datetime
import os
import shutil
import sys
from pathlib import Path

import pytest
import tomli

from envbuild.image.base import judge_base
from tests.support.index import torch_wheel, wheel
from tests.support.making import HEADLINE, contents, make, pins
from tests.support.running import PINNED_BASE, result, run, shell


def test_the_folder(small):
    made = make(*HEADLINE)
    assert (made["verdict"], made["plan"]["version"], made["plan"]["min_driver"]) == ("ok", "2.16.0", "580.65.06")
    assert {"envbuild.toml", "envbuild.lock", "requirements.lock", "Dockerfile", "Makefile"} <= set(contents())
    assert pins() == {"torch": "2.16.0", "numpy": "2.3.0", "filelock": "3.0", "pip": "25.0"}
    assert Path("gpu-env/requirements.lock").read_text().count("--hash=sha256:") == 4
    lock = tomli.loads(Path("gpu-env/envbuild.lock").read_text())
    assert (lock["format"], lock["base"]["digest"]) == (1, PINNED_BASE.partition("@")[2])
    assert lock["system"]["date"][:4] == str(datetime.datetime.now(datetime.timezone.utc).year)
    assert b"127.0.0.1:" not in b"".join(contents().values())  # the default index is the machine's own business


def test_with_no_driver_it_warns_and_gives_the_command(small):
    made = make("--gpu", "a100", "--framework", "torch", "--base-image", PINNED_BASE)
    assert (made["exit"], made["causes"]) == (0, ["driver-unknown"])
    assert "--driver 525" in made["text"]


def test_it_takes_this_machines_driver_only_if_it_has_the_gpu(small, nvidia_smi):
    nvidia_smi(("NVIDIA A100-SXM4-40GB", "470.182.03", "40960"))
    options = ("--framework", "torch", "--pypi-only", "--base-image", PINNED_BASE)
    assert make("--gpu", "a100", *options)["plan"]["version"] == "2.0.1"
    assert pins()["numpy"] == "1.26.4"
    assert make("--gpu", "h100", *options)["plan"]["version"] == "2.16.0"
    make("--gpu", "auto", *options)
    config = tomli.loads(Path("gpu-env/envbuild.toml").read_text())
    assert (config["gpu"], config["driver"]) == (["a100"], "470.182.03")


def test_only_torch_comes_from_its_own_index_and_plain_pip_installs_the_lock(small, index, tmp_path):
    made = make(
        "--gpu", "gtx1080", "--framework", "torch", "--base-image", PINNED_BASE, "--framework-index", f"{index.url}/whl"
    )
    assert made["exit"] == 0
    assert (pins()["torch"], pins()["filelock"]) == ("2.14.1+cu126", "3.0")
    assert (
        index.hashes["/whl/cu126/torch-2.14.1+cu126-py3-none-any.whl"] in Path("gpu-env/requirements.lock").read_text()
    )
    assert not [path for path in index.requests if path.startswith("/whl/") and "torch" not in path]
    shell(sys.executable, "-m", "venv", tmp_path / "venv")
    options = [
        "--isolated",
        "install",
        "--index-url",
        f"{index.url}/simple",
        "--require-hashes",
        "--target",
        tmp_path / "site",
    ]
    shell(tmp_path / "venv/bin/pip", *options, "-r", "gpu-env/requirements.lock", env={"PIP_CONFIG_FILE": os.devnull})
    assert (tmp_path / "site/torch-2.14.1+cu126.dist-info").is_dir()


@pytest.mark.parametrize("address", ["{url}/whl/nowhere", "http://127.0.0.1:9/whl"])
def test_an_index_out_of_reach_is_unknown_and_never_another_wheel(small, index, address):
    made = make("--gpu", "gtx1080", "--framework", "torch", "--framework-index", address.format(url=index.url))
    assert (made["exit"], made["plan"]["requirement"]) == (3, "torch==2.14.1+cu126")
    assert "--pypi-only" in made["text"]
    assert not Path("gpu-env").exists()


def test_no_registry_in_reach_writes_the_tag_and_is_drift(small):
    made = make(*HEADLINE[:-1], "127.0.0.1:9/python:3.12")
    assert (made["exit"], made["causes"]) == (0, ["base-unpinned"])
    assert "FROM 127.0.0.1:9/python:3.12 AS" in Path("gpu-env/Dockerfile").read_text()
    assert make("--locked")["causes"] == ["base-unpinned"]


def test_the_same_bytes_in_any_folder_locale_and_time_zone(small):
    make(*HEADLINE)
    make(*HEADLINE, "--out", "é lse/where", env={"LC_ALL": "C", "TZ": "Pacific/Kiritimati", "PYTHONHASHSEED": 7})
    assert contents() == contents("é lse/where")


def test_pins_stay_until_upgraded(small, index):
    make(*HEADLINE)
    before = contents()
    index.add("simple", wheel("numpy", "2.4.0"), wheel("filelock", "4.0"))
    assert make()["moved"] == []
    assert contents() == before
    assert make("--upgrade", "NumPy")["moved"] == [{"name": "numpy", "from": "2.3.0", "to": "2.4.0"}]
    assert [change["name"] for change in make("--upgrade")["moved"]] == ["filelock"]
    assert make("--upgrade", "absent")["exit"] == 2


def test_a_pinned_release_that_the_matrix_lacks_is_measured_on_the_spot(small, index):
    index.add("simple", torch_wheel("9.1.0", "13.2", "sm_90", tag="cp312-cp312-manylinux_2_28_x86_64"))
    assert result("check", "--gpu", "h100", "--framework", "torch==9.1")["causes"] == ["unknown-release"]
    assert make("--gpu", "a100", "--framework", "torch==9.1")["causes"] == ["arch-too-old"]
    assert make("--gpu", "h100", "--framework", "torch==9.1", "--base-image", PINNED_BASE)["plan"]["archs"] == "90"


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("gpu-env/Dockerfile", "# x\n"),
        ("gpu-env/requirements.lock", "six==1\n"),
        ("r.txt", "numpy<2\n"),
        ("gpu-env/envbuild.toml", "rdma = true\n"),
    ],
)
def test_locked_finds_any_drift_offline_and_writes_nothing(small, index, file, edit):
    Path("r.txt").write_text("filelock\n")
    make(*HEADLINE, "-r", "r.txt")
    index.requests.clear()
    assert make("--locked")["exit"] == 0
    assert make("--locked", "--driver", "590")["exit"] == 1
    Path(file).write_text(Path(file).read_text() + edit)
    before = contents()
    assert make("--locked")["causes"] == ["drift"]
    assert contents() == before
    assert index.requests == []


def test_a_windows_checkout_is_no_drift_and_no_edit(small):
    make(*HEADLINE)
    before = contents()
    for name, data in before.items():
        Path("gpu-env", name).write_bytes(data.replace(b"\n", b"\r\n"))
    assert make("--locked")["exit"] == make()["exit"] == 0
    assert contents()["Makefile"] == before["Makefile"]
    assert b"eol=lf" in before[".gitattributes"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "cp1252"])
def test_a_config_as_people_save_it(small, encoding):
    Path("gpu-env").mkdir()
    text = (
        '# café\nGPU = "V100"\nframework = "torch"\npython = 3.10\ndriver = 535\n'
        f'pypi-only = true\nbase_image = "{PINNED_BASE}"\n'
    )
    Path("gpu-env/envbuild.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    plan = make()["plan"]
    assert (plan["version"], plan["python"]) == ("2.10.0", "3.10")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("drivr = 5", "Did you mean `driver`"),
        ("driver = 535.104.05", "quotes"),
        ('system = ["a; rm"]', "Debian package"),
        ('env = { HF_TOKEN = "hunter2" }', "credential"),
        ('env = { A = "x\\nRUN y" }', "line break"),
        ('as_of = "last year"', "not a date"),
        ('packages = ["a @ https://me:hunter2@host/a-1-py3-none-any.whl"]', "login"),
        ('env = { A = "https://host/?access_token=hunter2" }', "credential"),
        pytest.param("gpu2 = " + "[" * 5000, "not valid TOML", id="nested"),
    ],
)
def test_a_bad_config_names_the_cause(small, line, said):
    Path("gpu-env").mkdir()
    Path("gpu-env/envbuild.toml").write_text(
        f'gpu = "a100"\nframework = "torch"\nbase_image = "{PINNED_BASE}"\n{line}\n'
    )
    made = make()
    assert made["exit"] == 2
    assert said in made["text"]
    assert "hunter2" not in made["text"]


def test_several_environments_and_their_pipelines(small):
    Path("gpu-env").mkdir()
    Path("r.txt").write_text("filelock\n")
    config = (
        f'pypi_only = true\nrequirements = ["../r.txt"]\nbase_image = "{PINNED_BASE}"\n'
        '[matrix]\ngpu = ["v100", "h100"]\nframework = ["torch"]\n'
    )
    Path("gpu-env/envbuild.toml").write_text(config)
    made = make("--ci", "github")
    assert {name: one["plan"]["version"] for name, one in made["environments"].items()} == {
        "torch-v100": "2.10.0",
        "torch-h100": "2.16.0",
    }
    assert 'target "torch-v100"' in Path("gpu-env/docker-bake.hcl").read_text()
    assert '"gpu-env/torch-h100"' in Path(made["pipeline"]).read_text()
    Path(".gitlab-ci.yml").write_text("mine")
    assert "include" in make("--ci", "gitlab")["pipeline"]
    assert Path(".gitlab-ci.yml").read_text() == "mine"
    assert make("--locked")["exit"] == 0
    shutil.rmtree("gpu-env/torch-v100")
    assert make("--locked")["exit"] == 1


def test_the_makefile_hands_over_the_gpu_and_passes_text_as_text(small, tmp_path):
    make(*HEADLINE)
    command = """echo "it's $HOME" `id` $(id)"""
    for name, flag in (("docker", '"device=0,1"'), ("podman", "nvidia.com/gpu=1")):
        engine = tmp_path / name
        engine.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo {name} || printf "%s\\n" "$@"\n')
        engine.chmod(0o755)
        words = shell(
            "make", "-s", "-C", "gpu-env", "run", f"ENGINE={engine}", "GPUS=0,1", f"CMD={command}"
        ).splitlines()
        assert {flag, "--shm-size", f"{small}:/workspace", f"{os.getuid()}:{os.getgid()}"} <= set(words)
        assert words[-1] == command


def test_text_output_names_the_choice_the_reason_and_the_driver(small):
    said = run("make", "--gpu", "v100", "--framework", "torch", "--pypi-only", "--base-image", PINNED_BASE).stdout
    assert all(part in said for part in ("torch==2.10.0", "no code for the V100", "525.60.13 or later", "--driver"))


@pytest.mark.parametrize("by_variable", [True, False])
def test_a_persons_own_uv_settings_do_not_change_the_lock(small, tmp_path, by_variable):
    make(*HEADLINE, "--out", "plain")
    (tmp_path / "uv").mkdir()
    (tmp_path / "uv/uv.toml").write_text('resolution = "lowest"\nexclude-dependencies = ["filelock"]\n')
    where = {"UV_CONFIG_FILE": tmp_path / "uv/uv.toml"} if by_variable else {"XDG_CONFIG_HOME": tmp_path}
    assert make(*HEADLINE, env={**where, "UV_WORKING_DIR": "/", "UV_RESOLUTION": "lowest"})["exit"] == 0
    assert pins() == pins("plain")


def test_a_command_to_paste_writes_to_the_same_folder(small):
    made = make("--gpu", "a100", "--framework", "torch==1.12.1+cu102", "--out", "my env", "--base-image", PINNED_BASE)
    assert made["alternatives"]
    assert all(one["command"].endswith("--out 'my env'") for one in made["alternatives"])


def test_the_tag_of_a_python_image_leads_the_choice_and_a_mismatch_is_a_warning(small):
    def with_base(tag, *options):
        return make(*HEADLINE[:-1], f"python:{tag}@{PINNED_BASE.partition('@')[2]}", *options)

    made = with_base("3.13-slim")
    assert (made["plan"]["python"], made["causes"]) == ("3.13", [])
    assert with_base("3.11-slim")["plan"]["python"] == "3.11"
    assert with_base("3.13-slim", "--python", "3.12")["causes"] == ["python-mismatch"]
    assert with_base("3.12-alpine")["causes"] == ["abi-mismatch"]


def test_torch_gets_the_setuptools_that_its_compiler_imports(small):
    make("--gpu", "a100", "--framework", "torch==2.10", "--python", "3.11", "--base-image", PINNED_BASE)
    assert "setuptools" in pins()


def test_search_paths_in_env_extend_the_images_own(small):
    make(*HEADLINE)
    with Path("gpu-env/envbuild.toml").open("a") as config:
        config.write('[env]\nNO_IMPLICIT_TOKEN = 1\nDATA = "abfss://data@account.invalid/?key=a"\n')
        config.write('PATH = "/a/bin:$PATH"\nLD_LIBRARY_PATH = "/x"\nPYTHONPATH = "${PYTHONPATH}:/$y"\n')
    make()
    lines = Path("gpu-env/Dockerfile").read_text().splitlines()
    assert {'ENV PATH="/a/bin":$PATH', 'ENV LD_LIBRARY_PATH="/x":$LD_LIBRARY_PATH', 'ENV PYTHONPATH="/\\$y"'} <= set(
        lines
    )


def test_under_rootless_docker_the_makefile_runs_as_its_root(small, tmp_path):
    make(*HEADLINE)
    for name, script in (
        ("docker", 'case "$1" in info) echo name=rootless ;; *) echo "$@" ;; esac'),
        ("id", "echo 77"),
    ):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    said = shell("make", "-s", "-C", "gpu-env", "run", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "--user 0:0" in said


def test_a_base_whose_debian_is_archived_draws_a_warning(matrix):
    assert [finding.cause for finding in judge_base("python:3.8-slim-buster", "3.8", matrix)] == ["system-unpinned"]
    assert judge_base("python:3.8-slim-bookworm", "3.8", matrix) == []
