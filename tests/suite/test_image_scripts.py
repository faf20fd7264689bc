import os
import shutil
import subprocess
import sys

import pytest

from envbuild.image.errors import build_error
from envbuild.image.scripts import compat, conda, driver_stub, jobs, link, nvcc
from envbuild.matrix.locate import PACKAGE
from tests.support.running import shell


@pytest.mark.parametrize(
    ("listing", "loaded"),
    [
        ("NVIDIA A100-SXM4-40GB, 535.104.05\n", True),
        ("NVIDIA A100-SXM4-40GB, 595.45.04\n", False),
        ("NVIDIA A100-SXM4-40GB, 610.43.02\n", False),
        ("NVIDIA GeForce RTX 3090, 535.104.05\n", False),
        ("NVIDIA A100 80GB PCIe, 535.54\nNVIDIA GeForce RTX 3090, 535.54\n", False),
        ("NVIDIA RTX A1000, 535.54\n", False),
        ("GRID A100DX-40C, 535.54\n", True),
        ("GRID A100X-1-5C, 535.54\n", True),
        ("GRID A100DX-40C, 595.45\n", False),
        ("", False),
    ],
)
def test_the_compatibility_driver_is_loaded_only_where_it_is_supported(listing, loaded):
    assert compat.serves({"gpus": ["A100"], "branches": ["535", "570"]}, listing) is loaded


def test_nvcc_keeps_only_the_code_that_the_gpus_would_use():
    options = [word for arch in (75, 80, 87, 90) for word in ("-gencode", f"arch=compute_{arch},code=sm_{arch}")]
    assert nvcc.only_for(["8.6"], ["-c", *options, "a.cu"]) == ["-c", "-gencode=arch=compute_80,code=sm_80", "a.cu"]
    assert len(nvcc.only_for(["7.5", "9.0"], options)) == 2
    assert nvcc.only_for(["8.0"], ["--version"]) == ["--version"]


def test_the_language_standard_is_raised_and_never_lowered():
    assert nvcc.at_least("20", ["-std=c++17", "-O3", "-std=c++23"]) == ["-std=c++20", "-O3", "-std=c++23"]


def test_a_changed_conda_package_is_refused(index, tmp_path, monkeypatch):
    monkeypatch.setattr(conda, "ATTEMPTS", 1)
    index.add("linux-64", ("cudnn-7-0.tar.bz2", b"changed"))
    (tmp_path / "lock").write_text(f"@EXPLICIT\n{index.url}/linux-64/cudnn-7-0.tar.bz2#{'0' * 64}\n")
    with pytest.raises(SystemExit, match="the lock says"):
        conda.main(tmp_path / "lock", tmp_path / "cuda")


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_what_links_against_the_stub_runs_on_the_machines_driver(tmp_path):
    stubs, driver, launcher = tmp_path / "stubs", tmp_path / "driver", tmp_path / "launcher.so"
    driver_stub.write_stub(stubs, "CUresult CUDAAPI cuInit(unsigned int Flags);")
    driver.mkdir()
    gcc = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-Wl,--as-needed"]
    shell(*gcc, "-Wl,-soname,libcuda.so.1", "-o", driver / "libcuda.so.1", input="int cuInit(int f) { return 7; }")
    source = "int cuInit(int); int start(void) { return cuInit(0); }"
    shell(*gcc, f"-L{driver}", "-lcuda", "-o", launcher, input=source, env={**os.environ, "LIBRARY_PATH": str(stubs)})
    call = f"import ctypes; print(ctypes.CDLL({str(launcher)!r}).start())"
    assert shell(sys.executable, "-c", call, env={"LD_LIBRARY_PATH": f"{stubs}:{driver}"}) == "7\n"


@pytest.mark.parametrize(("has_avx", "cause"), [(True, "build-failed"), (False, "imports-unproven")])
def test_a_check_that_dies_without_avx_is_no_verdict_and_can_be_left_out(tmp_path, has_avx, cause):
    for name, text in {"uname": "echo x86_64", "grep": "true" if has_avx else "false"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    command = ["sh", PACKAGE / "image/scripts/check.sh", "sh", "-c", "kill -ILL $$"]
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode
    assert build_error(done.stderr, ()).finding.cause == cause
    assert shell(*command, env={**variables, "CHECK": "no"}) == ""


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({}, 8),
        ({"memory.max": "max", "cpu.max": "max 100000"}, 8),
        ({"memory.max": 24 << 30}, 3),
        ({"memory/memory.limit_in_bytes": 1 << 30}, 1),
        ({"cpu.max": "400000 100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 8),
    ],
)
def test_compiler_jobs_fit_the_cores_and_the_memory(tmp_path, limits, count):
    files = {f"sys/fs/cgroup/{name}": value for name, value in limits.items()}
    for name, value in {"proc/meminfo": f"MemAvailable:   {64 << 20} kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert (jobs.fitting(8, 32, tmp_path), jobs.fitting(8, 1, tmp_path)) == (count, 1)


def test_a_link_into_an_earlier_pythons_packages_is_made_anew(tmp_path, monkeypatch):
    for python in ("earlier", "later"):
        ptxas = tmp_path / python / "nvidia/nvcc/bin/ptxas"
        ptxas.parent.mkdir(parents=True)
        ptxas.touch()
        monkeypatch.setattr(link.sysconfig, "get_paths", lambda python=python: {"purelib": tmp_path / python})
        link.main(tmp_path / "cuda")
        assert (tmp_path / "cuda/bin/ptxas").resolve() == ptxas
        ptxas.unlink()
