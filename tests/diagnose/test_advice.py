"""Each kind of failure gets its cause, and advice that names what to change. The labels are model-labelled."""

# One case to a line.
# ruff: noqa: E501
import io
import json
import re
import shlex
from pathlib import Path

import pytest

from envbuild.stack.request import Request
from envbuild.suite.matching import branches
from envbuild.workflows.diagnose import diagnose_log
from tests.support.index import wheel
from tests.support.making import make
from tests.support.running import FIXTURES, PINNED_BASE, result, run

SITE = "/envs/vllm/lib/python3.11/site-packages"  # an environment that is named after a package
NO_FILE = "cannot open shared object file: No such file or directory"
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
SYMBOL = "undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs"
NO_MATCH = "ERROR: No matching distribution found for"


def frames(*paths):
    return "Traceback (most recent call last):\n" + "".join(f'  File "{SITE}/{path}", line 9, in f\n' for path in paths)


# A log, its cause, and words of the advice.
CASES = [
    # The package at fault
    (f"A100, torch==2.6.0\nImportError: {SITE}/flash_attn_2_cuda.cpython-311.so: {SYMBOL}", "abi-mismatch", "--no-build-isolation flash-attn"),
    (f"selective_scan_cuda.cpython-310-x86_64-linux-gnu.so: {SYMBOL}", "abi-mismatch", "isolation mamba-ssm"),
    (f"OSError: {SITE}/torch_sparse/_spmm_cuda.so: {SYMBOL}", "abi-mismatch", "isolation torch-sparse"),
    (f"ImportError: {SITE}/vllm/_C.abi3.so: {SYMBOL}", "abi-mismatch", "--force-reinstall vllm"),
    (f"ImportError: {SITE}/my_ops/_C.so: {SYMBOL}", "abi-mismatch", "The module at fault is my_ops"),
    (f"torch==2.7.1+cu118\n{SITE}/torchaudio/lib/libtorchaudio.so: {SYMBOL}", "abi-mismatch", "'torchaudio>=0.4,<2.11' torch==2.7.1 --index-url"),
    ("RuntimeError: operator torchvision::nms does not exist", "abi-mismatch", "pip uninstall -y torchvision"),
    (f"RTX 4090\n{frames('detectron2/layers/nms.py', 'torch/_ops.py')}{NO_KERNEL}", "arch-too-new", "TORCH_CUDA_ARCH_LIST=8.9"),
    (f"torch==2.1.2+cu118\n{frames('cupy/__init__.py')}ImportError: libnvrtc.so.12: {NO_FILE}", "missing-library", "pip install cupy-cuda11x"),
    ("CUDA SETUP: Required library version not found: libbitsandbytes_cuda128.so", "missing-library", "'bitsandbytes>=0.45.3'"),
    ("torch==2.0.1\nCUDA Setup failed despite GPU being available.", "missing-library", "'bitsandbytes<=0.45.5' torch==2.0.1"),
    ("torch==2.11.0+cu126\nRuntimeError: Could not load libtorchcodec.", "missing-library", "'torchcodec>=0.11.0' torch==2.11.0 --index-url"),
    (f"torch==2.5.1\n{frames('onnxruntime/capi/a.py')}libcublasLt.so.13: {NO_FILE}", "missing-library", "'onnxruntime-gpu>=1.19.0,<=1.26.0'"),
    (f"torch==2.2.2\n{frames('ctranslate2/__init__.py')}libcudnn_ops.so.9: {NO_FILE}", "missing-library", "'ctranslate2>=4.6.3'"),
    (f"A100, driver 470.82\n{frames('xgboost/core.py')}CUDA driver version is insufficient for CUDA runtime version", "driver-too-old", "'xgboost<=2.1.3'"),
    (f"torch==2.6.0\nImportError: {SITE}/vllm/_C.abi3.so: {SYMBOL}", "abi-mismatch", "'vllm>=0.8.0,<=0.8.5.post1' torch==2.6.0"),
    ("torch==2.7.1\nRuntimeError: Could not load libtorchcodec.", "missing-library", "'torchcodec>=0.3.0,<=0.5'"),
    ("RuntimeError: nms_impl: implementation for device cuda:0 not found.", "cpu-build", "mim install mmcv"),
    ("AssertionError: MMCV==2.2.0 is used but incompatible.", "abi-mismatch", "mim install"),
    ("An issue occurred while importing 'torch-cluster'. Disabling its usage.", "abi-mismatch", "isolation torch-cluster"),
    ("ImportError: 'SparseTensor' requires 'torch-sparse'", "missing-library", "isolation torch-sparse"),
    ("Could not find compatible tinycudann extension for compute capability 75.", "arch-too-old", "TCNN_CUDA_ARCHITECTURES=75"),
    ("RuntimeError: PyTorch version mismatch! DeepSpeed ops were compiled and installed", "abi-mismatch", "--no-cache-dir deepspeed"),
    ("Failed to create CUDAExecutionProvider. Require cuDNN 9.* and CUDA 12.*", "missing-library", "onnxruntime-gpu[cuda,cudnn]"),
    ("requires device with capability <= (9, 0) but your GPU has capability (12, 0) (too new)", "arch-too-new", "xformers"),
    ("ValueError: No available memory for the cache blocks.", "out-of-memory", "--gpu-memory-utilization"),
    ("PTXASError: ptxas fatal : Value 'sm_103a' is not defined for option 'gpu-name'", "arch-too-new", "TRITON_PTXAS_PATH"),
    ("OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376", "arch-too-old", "num_stages"),
    ("Detected that PyTorch and torch_sparse were compiled with different CUDA versions.", "cuda-mismatch", "isolation torch-sparse"),
    ("A100, driver 470.82\ncupy_backends.cuda.api.runtime.CUDARuntimeError: cudaErrorInsufficientDriver", "driver-too-old", "pip install cupy-cuda11x"),
    # The wheel of a library
    ("RuntimeError: Library libcublas.so.12 is not found or cannot be loaded", "missing-library", "cuda-libs nvidia-cublas-cu12\n"),
    (f"ImportError: libcublasLt.so.13: {NO_FILE}", "missing-library", "cuda-libs nvidia-cublas\n"),
    (f"ImportError: libcufft.so.11: {NO_FILE}", "missing-library", "nvidia-cufft-cu12"),  # its number is not CUDA's
    (f"torch==2.11.0\nlibcudnn_ops_infer.so.8: {NO_FILE}", "missing-library", '"nvidia-cudnn-cu12==8.*"'),
    (f"libcudart.so.10.1: {NO_FILE}", "missing-library", "cudatoolkit=10.1"),
    (f"libcudnn.so.7: {NO_FILE}", "missing-library", "cudnn=7"),
    ("Could not load dynamic library 'cudart64_110.dll'; dlerror: cudart64_110.dll not found", "missing-library", "nvidia-cuda-runtime-cu11"),
    ("RuntimeError: cuDNN Frontend error: [cudnn_frontend] Error: No valid execution plans built.", "missing-library", "nvidia-cuda-nvrtc"),
    # Installing and building
    (f"{NO_MATCH} torchvision==0.15.2+cu118", "no-wheel", "torchvision==0.15.2+cu118 --extra-index-url"),
    (f"{NO_MATCH} jaxlib==0.3.25+cuda11.cudnn82", "no-wheel", "jax_cuda_releases.html"),
    (f"{NO_MATCH} torch==1.13.1+cu116", "no-wheel", "torch==1.13.1+cu116 --extra-index-url"),
    (f"{NO_MATCH} torch==2.7.0+cu121", "no-wheel", "torch==2.7.0+cu126 --extra-index-url"),
    (f"Using CPython 3.13.1\n{NO_MATCH} tensorflow==2.15.1", "no-wheel", "3.9 to 3.11, and this is Python 3.13"),
    (f"Retrying after connection broken by 'NewConnectionError'\n{NO_MATCH} torch", "index-unreachable", "network"),
    ("Failed to build `mamba-ssm==2.2.4`\nModuleNotFoundError: No module named 'torch'", "build-toolchain", "--no-build-isolation mamba-ssm"),
    ("in _get_cuda_arch_flags\nIndexError: list index out of range", "build-toolchain", "TORCH_CUDA_ARCH_LIST"),
    ("torch==2.5.1\nfatal error: cusolverDn.h: No such file or directory", "missing-library", "cuda-toolkit=12.4"),
    ("#error -- unsupported GNU version! gcc versions later than 12 are not supported!", "cuda-mismatch", "CXX=g++-12"),
    ("g++ (13.2.0) is greater than the maximum required version by CUDA 11.8. Use g++ (>=6.0.0, <12.0).", "cuda-mismatch", "CXX=g++-11"),
    ("RuntimeError: Ninja is required to load C++ extensions", "build-toolchain", "pip install ninja"),
    ("c++: fatal error: Killed signal terminated program cc1plus", "out-of-memory", "MAX_JOBS"),
    # Packages that are too new
    (f"GPU 0: NVIDIA L4\nImportError: cannot import name 'cached_download' from 'huggingface_hub' ({SITE}/x.py)", "abi-mismatch", "envbuild make --gpu l4 --mend"),
    ("AttributeError: module 'numpy' has no attribute 'float'.", "abi-mismatch", "numpy<1.24"),
    ("ModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'", "abi-mismatch", "--as-of"),
    ("AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'", "abi-mismatch", "protobuf<5"),
    ("ImportError: cannot import name 'builder' from 'google.protobuf.internal'", "abi-mismatch", "--upgrade protobuf"),
    ("RuntimeError: Dynamo is not supported on Python 3.12+", "python-mismatch", "--mend"),
    # Clusters and hosts
    ("include/socket.h:361 NCCL WARN Call to connect timeout : Connection refused", "nccl-network", "firewall"),
    ("RuntimeError: device >= 0 && device < num_gpus INTERNAL ASSERT FAILED", "launch-config", "before Python starts"),
    ("NCCL WARN Bootstrap : no socket interface found\nncclInternalError", "nccl-network", "NCCL_SOCKET_IFNAME"),
    ("NCCL WARN Call to ibv_create_cq failed with error Cannot allocate memory", "nccl-network", "ulimit -l"),
    ("NCCL WARN NET/IB: Got completion from peer 10.0.0.2 with status=12\nncclRemoteError:", "nccl-network", "NCCL_IB_HCA"),
    ("failed (exitcode: -9) local_rank: 3 (pid: 71)", "out-of-memory", "host memory"),
    ("DistNetworkError: The server socket has failed to listen on any address. name: EADDRINUSE", "launch-config", "--master-port"),
    ("ValueError: environment variable RANK expected, but not set", "launch-config", "torchrun"),
    ("RuntimeError: No CUDA GPUs are available", "no-gpu-access", "--gres"),
    ('failed to get sandbox runtime: no runtime for "nvidia" is configured', "no-gpu-access", "--runtime=containerd"),
    ("0/3 nodes are available: 3 Insufficient nvidia.com/gpu.", "no-gpu-access", "device plugin"),
    ("NVRM: Xid (PCI:0000:3b:00): 94, pid=7, Contained: SM", "hardware-fault", "nvidia-smi -r"),
    ('OSError: [WinError 126] Not found. Error loading "C:\\v\\torch\\lib\\c10.dll" or one of', "missing-library", "Redistributable"),
    ("libcudnn_graph.so.9: undefined symbol: cudnnGetLibConfig", "cudnn-mismatch", "env -u LD_LIBRARY_PATH"),
    (f"OSError: libcuda.so: {NO_FILE}", "missing-library", "/usr/lib/wsl/lib"),
    ("RuntimeError: Found no NVIDIA driver on your system.", "no-gpu-access", "never install one inside Linux"),
    ("CUDA driver version is insufficient for CUDA runtime version", "driver-too-old", "Under WSL"),
    ("NVIDIA H20\nFloating point exception (core dumped)", "arch-too-new", "nvidia-cublas-cu12==12.4"),
    # Facts with no error line
    ("name: GeForce RTX 3080\nSuccessfully opened dynamic library libcublas.so.10", "arch-too-new", "tensorflow==2.4"),
    ("Found GPU0 Tesla V100 which is of compute capability (CC) 7.0.\n- 7.5 which supports hardware CC >=7.5,<8.0\n- 8.0 which supports hardware CC >=8.0,<9.0", "arch-too-old", "+cu126"),
    ("Found GPU0 Tesla P4 which is of cuda capability 6.1.\nMinimum and Maximum cuda capability supported by this version of PyTorch is\n(7.0) - (12.0)", "arch-too-old", "+cu126"),
]  # fmt: skip
NOT_FAULTS = [
    "NVIDIA A100\nFloating point exception (core dumped)",
    "GPU available: False, used: False",
    "A matching Triton is not available, some optimizations will not be enabled\n"
    "ModuleNotFoundError: No module named 'triton'",
    "W libnvidia-ml.so.1: undefined symbol: nvmlDeviceGetGpuFabricInfoV\nstep 1",
    "ImportError: cannot import name 'Net' from 'model' (/project/model.py)",
    "ownership error: retrying",
    "Found GPU0 NVIDIA GB10 which is of cuda capability 12.1.\n"
    "Minimum and Maximum cuda capability supported by this version of PyTorch is\n(8.0) - (12.0)",
    "torch 2.13.0+cpu\nepoch 1 loss 0.3",
]
H100 = {row["id"]: row for row in map(json.loads, (FIXTURES / "logs/h100.jsonl").read_text().splitlines())}


def diagnosis(matrix, log):
    return diagnose_log(io.BytesIO(log.encode()), Request(), matrix)[0]


def advice(finding):
    return "\n".join(line for line in finding.fix.splitlines() if not line.startswith("> "))


@pytest.mark.parametrize(("log", "cause", "words"), CASES, ids=[words for _, _, words in CASES])
def test_the_cause_and_its_fix(matrix, log, cause, words):
    first = diagnosis(matrix, log).findings[0]
    assert first.cause == cause
    assert words in advice(first)


@pytest.mark.parametrize("log", NOT_FAULTS)
def test_a_line_that_only_looks_like_a_fault(matrix, log):
    assert [finding.cause for finding in diagnosis(matrix, log).findings] == ["unrecognised"]


@pytest.mark.parametrize("path", sorted((FIXTURES / "logs/cpu").iterdir()), ids=lambda path: path.stem)
def test_a_real_run_on_the_cpu_raises_nothing(matrix, path):
    assert [finding.cause for finding in diagnosis(matrix, path.read_text()).findings] == ["unrecognised"]


@pytest.mark.parametrize("name", [name for name, row in H100.items() if row["cause"]])
def test_a_real_failure_on_an_h100(matrix, name):
    causes = [finding.cause for finding in diagnosis(matrix, H100[name]["log"]).findings]
    if NO_KERNEL.partition("error: ")[2] in H100[name]["log"]:  # the same line for a GPU too new and too old
        assert causes == ["arch-too-new", "arch-too-old"]
    else:
        assert causes[0] == H100[name]["cause"]
        assert "cpu-build" not in causes


@pytest.mark.parametrize("name", ["collect-env", "jax-env"])
def test_a_healthy_report_is_ok_until_it_holds_an_error(name):
    log = H100[name]["log"]
    done = run("diagnose", "-", stdin=log.encode())
    assert done.returncode == 0
    assert "driver 580.178.04 fit together" in done.stdout
    for trouble in ("KeyError: 3", "Segmentation fault", "It hangs at step 2"):
        answer = result("diagnose", "-", stdin=f"{log}\n{trouble}".encode())
        assert (answer["exit"], answer["causes"]) == (3, ["unrecognised"])
        assert "fit together" in answer["text"]


def test_another_package_is_not_mended_with_a_new_torch(matrix):
    for log in (CASES[0][0], f"A100\n{frames('ctranslate2/__init__.py')}libcudnn_ops.so.9: {NO_FILE}"):
        found = diagnosis(matrix, log)
        assert not found.commands
        assert "vllm" not in advice(found.findings[0])


def test_a_rocm_log_is_not_covered(matrix):
    (finding,) = diagnosis(matrix, "RuntimeError: HIP error: invalid device function").findings
    assert (finding.cause, finding.severity) == ("not-covered", "unknown")


def test_a_release_that_is_not_named_is_moved_no_further_than_needed(matrix):
    found = diagnosis(matrix, f"from huggingsound import SpeechRecognitionModel\ntorch on an A100\n{NO_KERNEL}")
    assert "torch==1.12.1+cu116" in found.commands[0].pip
    assert "Run in the project's folder" in found.findings[0].fix
    assert found.findings[0].fix.count("envbuild make --gpu a100\n") == 1


def test_the_stack_is_for_the_python_in_the_log(matrix):
    (stack,) = diagnosis(matrix, f"Python version: 3.13.1\nGPU 0: Tesla T4\n{NO_MATCH} torch==2.2.2").commands
    assert stack.release == "2.5.1"
    assert result("check", *shlex.split(stack.command)[2:])["verdict"] == "ok"


def test_a_projects_files_name_the_release(tmp_path):
    (tmp_path / "requirements.txt").write_text("torch>=1.8,<1.12\n")
    answer = result("diagnose", "-", "--gpu", "a100", stdin=NO_KERNEL.encode(), cwd=tmp_path)
    assert answer["alternatives"][0]["release"] == "1.11.0"
    assert "requirements.txt has torch 1.11.0" in answer["findings"][0]["fix"]
    assert result("diagnose", "-", "--gpu", "a100", stdin=b"step 1", cwd=tmp_path)["causes"] == ["unrecognised"]


def test_a_projects_lock_names_the_package_that_holds_torch(small, index):
    index.add("simple", wheel("speech", "0.2", ["torch<1.13"]))
    Path("requirements.txt").write_text("speech\n")
    make("--gpu", "v100", "--pypi-only", "-r", "requirements.txt", "--base-image", PINNED_BASE)
    fix = result("diagnose", "-", "--gpu", "a100", stdin=NO_KERNEL.encode())["findings"][0]["fix"]
    assert "gpu-env/requirements.lock has torch 1.12.1, for speech" in fix
    assert "torch==1.12.1+cu116" in fix
    assert result("diagnose", "-", stdin=NO_KERNEL.encode())["facts"]["gpus"] == ["V100"]
    Path("gpu-env/envbuild.lock").write_text("<<<<<<< ours")
    Path("requirements.txt").write_text("not a requirement !\n")
    assert result("diagnose", "-", stdin=NO_KERNEL.encode())["causes"][0] == "arch-too-new"


def test_every_pattern_can_be_ruled_out_by_its_letters(matrix):
    """One that cannot is searched for in every page of a large log."""
    patterns = [pattern for row in matrix.symptoms for pattern in (row.pattern, row.beside, row.unless) if pattern]
    assert [branch for pattern in patterns for branch in branches(pattern) if len(branch.letters) < 5] == []


def test_the_rows_refer_to_one_another_rightly(matrix):
    for row in matrix.symptoms:
        assert not (row.in_smoke and (row.beside or row.models)), "the suite is given the pattern alone"
        assert not row.module or any(re.fullmatch(package.modules, row.module) for package in matrix.gpu_packages)
