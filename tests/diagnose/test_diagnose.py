import io
import shlex
import textwrap

import pytest

from envbuild.diagnose.pieces import CHUNK
from envbuild.stack.request import Request
from envbuild.workflows.diagnose import diagnose_log
from tests.support.running import result

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
OLD_BANNER = """
| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |
|   0  Tesla T4            Off  | 00000000:00:1E.0 Off |                    0 |
"""
NEW_BANNER = """
| NVIDIA-SMI 610.43.02              KMD Version: 610.43.02      CUDA UMD Version: 13.3     |
|   0  NVIDIA GeForce RTX 5090        On  |   00000000:01:00.0  On |                  N/A |
"""
LOGS = [
    (f"Works on a V100, but on the A100 with torch 1.12.1:\n{NO_KERNEL}", "arch-too-new"),
    (
        "RTX 3090, driver 455.23.04, tensorflow-gpu 2.2, CUDA 10.1, cuDNN 7.6\nInternalError: GPU sync failed",
        "arch-too-new",
    ),
    (
        "GTX 1080\nSuccessfully opened dynamic library cudart64_110.dll\nProcess rank: -1, device: cpu, n_gpu: 0",
        "cpu-build",
    ),
    (f"我的显卡是GTX 1060，报错：{NO_KERNEL}", "arch-too-old"),  # noqa: RUF001
    (OLD_BANNER + "Package    Version\n---------- -------\ntorch      2.4.1\n", "driver-too-old"),
    (NEW_BANNER + "torch==2.6.0\n", "arch-too-new"),
    ("GPU 0: NVIDIA A10\n[conda] pytorch  2.1.0  py3.10_cpu_0  pytorch\n", "cpu-build"),
    (
        "GPU 0: Tesla V100-SXM2-16GB\njax  0.6.2\nnvidia-cuda-runtime-cu12 12.9.79\nnvidia-cudnn-cu12  9.13.0.50\n",
        "arch-too-old",
    ),
    ("Tesla P40 with CUDA capability sm_61 is not compatible with the current PyTorch installation.", "arch-too-old"),
    ("nvcc fatal : Unsupported gpu architecture 'compute_35'", "arch-too-old"),
    ("RuntimeError: Triton Error [CUDA]: device kernel image is invalid", "driver-too-old"),
    (
        "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12",
        "cuda-mismatch",
    ),
    (
        "libcudnn_cnn_train.so.8: undefined symbol: _ZN5cudnn3cnn34layerNorm, version libcudnn_cnn_infer.so.8",
        "cudnn-mismatch",
    ),
    ("OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root.", "missing-library"),
    ("TypeError: Descriptors cannot not be created directly.", "abi-mismatch"),
    ("Error: setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=all", "no-gpu-access"),
    ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "driver-broken"),
    (
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).",
        "shm-too-small",
    ),
    ("XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.", "out-of-memory"),
    ("ValueError: num_samples should be a positive integer value, but got num_samples=0", "program-bug"),
]
HEALTHY = [
    OLD_BANNER
    + (
        "PyTorch version: 2.0.1+cu117\nIs CUDA available: True\nNCCL INFO NET/Plugin: libnccl-net.so: "
        "cannot open shared object file\nloss 0.3"
    ),
    "E cuda_fft.cc:609] Unable to register cuFFT factory: "
    "Attempting to register factory for plugin cuFFT when one has already been registered\n"
    "W dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: "
    "cannot open shared object file\n"
    "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0. "
    "The caller indicates that this is not a failure\n"
    "Created device /device:GPU:0: name: NVIDIA GeForce RTX 4090, compute capability: 8.9\n"
    "ptxas does not support CC 8.9\ntensorflow 2.10.1",
    "jax 0.4.30 on a Tesla V100\nUnable to initialize backend 'tpu': libtpu.so: cannot open shared object file\n"
    "[cuda(id=0)]\nstep 1 loss 2.3",
    "Unable to initialize backend 'rocm': module 'jaxlib.xla_extension' has no attribute 'GpuAllocatorConfig'",
    NEW_BANNER + "torch  2.7.0.dev20250310+cu128\n",
    NEW_BANNER + "torch  2.6.0a0+ecf3bae40a.nv25.1\n",
    NEW_BANNER
    + "Uninstalling torch-2.5.1:\nSuccessfully uninstalled torch-2.5.1\nSuccessfully installed six-1 torch-2.8.0",
    "GPU 0: GeForce RTX 4090\nC:\\> pip list\ntorch 2.5.1\n>>> torch.cuda.is_available()\nTrue",
    "GPU 0: GeForce GT 710\nGPU 1: GeForce RTX 3090\ntorch 1.13.1+cu117\nTraining finished.",
    "",
]


def diagnosis(matrix, log, **given):
    return diagnose_log(io.BytesIO(log if isinstance(log, bytes) else log.encode()), Request(**given), matrix)[0]


def causes(matrix, log, **given):
    return [finding.cause for finding in diagnosis(matrix, log, **given).findings]


@pytest.mark.parametrize(("log", "cause"), LOGS)
def test_the_first_cause_and_that_its_command_passes_check(matrix, log, cause):
    found = diagnosis(matrix, log)
    assert found.findings[0].cause == cause
    for choice in found.commands:
        assert result("check", *shlex.split(choice.command)[2:])["verdict"] == "ok", choice


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.encode("utf-16"),
        lambda log: log.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda log: "\n".join(f"[rank0]: \x1b[31m{line}\x1b[0m" for line in log.splitlines()),
        lambda log: "\n".join(
            f"> {part}" for line in log.splitlines() for part in textwrap.wrap(line, 45, break_on_hyphens=False)
        ),
    ],
)
def test_logs_as_people_paste_them(matrix, change):
    for log, cause in LOGS:
        assert causes(matrix, change(log))[0] == cause, log


def test_a_message_broken_inside_a_word_or_across_pages(matrix):
    assert causes(matrix, NO_KERNEL[:40] + "\n" + NO_KERNEL[40:])[0] == "arch-too-new"
    assert causes(matrix, "x" * (CHUNK - 35) + NO_KERNEL + "y" * CHUNK)[0] == "arch-too-new"


@pytest.mark.parametrize("log", HEALTHY)
def test_a_healthy_log_raises_nothing(matrix, log):
    assert causes(matrix, log) in ([], ["unrecognised"])


def test_memory_or_the_program_gets_no_rebuild_and_says_how_to_tell(matrix):
    log = (
        "RTX 2080 Ti\nCUDA out of memory.\nCUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate\nCUDA error: "
        "misaligned address"
    )
    found = diagnosis(matrix, log)
    assert [finding.cause for finding in found.findings] == ["out-of-memory", "program-bug"]
    assert not found.commands
    assert "a rebuild will not help" in found.findings[0].fix
    assert "on the CPU" in found.findings[1].fix


def test_options_supply_missing_facts(matrix):
    assert "One fact would" in diagnosis(matrix, NO_KERNEL).findings[0].fix
    found = diagnosis(matrix, NO_KERNEL, gpu=("p100",), framework=("torch==2.9.1",))
    assert found.findings[0].cause == "arch-too-old"
    assert "torch==2.9.1+cu126" in found.commands[0].pip


def test_windows_gets_the_right_torch_wheel(matrix):
    assert diagnosis(matrix, LOGS[2][0]).commands[0].pip.startswith('pip install "torch==2.14.1+cu126"')


def test_exit_codes_and_evidence():
    found = result("diagnose", "-", stdin=f"https://me:hunter2@host {NO_KERNEL}".encode())
    assert found["exit"] == 1
    assert NO_KERNEL in found["evidence"]["arch-too-new"][0]
    assert "hunter2" not in str(found)
    assert result("diagnose", "-", stdin=b"\xff\x00 all is well")["exit"] == 3
    assert result("diagnose", "no-such-file")["exit"] == 2


def test_a_framework_that_fits_is_not_offered_again(matrix):
    found = diagnosis(matrix, NO_KERNEL, gpu=("3090",), framework=("torch==2.5.1",))
    assert not found.commands
    assert "envbuild audit" in found.findings[0].fix


def test_a_fork_and_tritons_search_for_the_driver_get_their_own_advice(matrix):
    assert "spawn" in diagnosis(matrix, "RuntimeError: Cannot re-initialize CUDA in forked subprocess").findings[0].fix
    assert "ldconfig" in diagnosis(matrix, "AssertionError: libcuda.so cannot found!").findings[0].fix


def test_the_last_install_counts_and_code_is_no_proof_that_cuda_works(matrix):
    log = "Successfully installed torch-1.12.1\nSuccessfully installed torch-2.5.1\nGPU 0: H100\nCUDA out of memory"
    assert causes(matrix, log) == ["out-of-memory"]
    log = "torch==2.5.1\nWindows 11, RTX 3090\nassert torch.cuda.is_available() == True\nAssertionError"
    assert causes(matrix, log) == ["cpu-build"]
