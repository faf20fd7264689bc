"""The driver, with no framework: start it, list the GPUs, and run a small kernel of our own on each."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

from ..core.findings import FAIL, UNKNOWN, Finding
from .report import FoundDriver, FoundGpu

COUNT = 256
_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76  # of CUdevice_attribute

# out[i] = 3 * i + 1. The language version and target are old so that every driver compiles it for its GPU.
PTX = """
.version 6.0
.target sm_30
.address_size 64
.visible .entry fill(.param .u64 out)
{
    .reg .b32 %r<3>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [out];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %tid.x;
    mad.lo.s32 %r2, %r1, 3, 1;
    mul.wide.u32 %rd3, %r1, 4;
    add.s64 %rd4, %rd2, %rd3;
    st.global.u32 [%rd4], %r2;
    ret;
}
"""

CONTROL_DEVICE = "/dev/nvidiactl"
_HAND_OVER = (
    "Run on a machine with an NVIDIA GPU and driver. A container also needs the NVIDIA Container Toolkit and "
    "--gpus all (Docker), --device nvidia.com/gpu=all (Podman) or --nv (Apptainer). "
    "With no GPU, `envbuild smoke --device cpu` tries what a CPU can."
)
_NEWER_DRIVER = "Update the driver, or make the image again with --driver set to this machine's."
_RELOAD = "Reboot, or reload the nvidia kernel modules. Keep any other libcuda.so off LD_LIBRARY_PATH."
# CUresult: cause, severity, meaning, fix
ERRORS = {
    2: ("out-of-memory", FAIL, "the GPU has no memory free", "See in nvidia-smi what holds it."),
    34: ("no-gpu-access", UNKNOWN, "libcuda is the toolkit's stub", "Take its stubs folder off LD_LIBRARY_PATH."),
    35: ("driver-too-old", FAIL, "the driver is older than the CUDA in use", _NEWER_DRIVER),
    46: ("no-gpu-access", UNKNOWN, "the GPU is busy or in exclusive mode", "See in nvidia-smi what holds it."),
    100: ("no-gpu-access", UNKNOWN, "the driver sees no GPU", "Check CUDA_VISIBLE_DEVICES. " + _HAND_OVER),
    209: ("arch-too-new", FAIL, "the driver has no way to run code on this GPU", _NEWER_DRIVER),
    221: ("missing-library", FAIL, "the driver's PTX compiler is missing", "Reinstall the driver whole."),
    222: ("driver-too-old", FAIL, "the driver cannot compile this version of PTX", _NEWER_DRIVER),
    802: ("driver-broken", FAIL, "the NVSwitch fabric is not up", "Start the driver's nvidia-fabricmanager."),
    803: ("driver-broken", FAIL, "libcuda and the kernel module are of different versions", _RELOAD),
    804: (
        "driver-too-old",
        FAIL,
        "a forward-compatibility libcuda was loaded on a GPU that does not support it",
        "Take the compat folder off the loader's path. " + _NEWER_DRIVER,
    ),
}


class DriverError(Exception):
    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class Driver:
    def __init__(self) -> None:
        name = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
        try:
            self._library = ctypes.CDLL(name)
        except OSError:
            message = "There is no GPU here: NVIDIA's driver library, libcuda.so.1, was not found."
            raise DriverError(Finding("no-gpu-access", UNKNOWN, message, _HAND_OVER)) from None
        try:
            self._call("cuInit", 0)
        except DriverError as error:
            raise _closed_device() or error from None

    def describe(self) -> FoundDriver:
        level = self._number("cuDriverGetVersion")
        return FoundDriver(_driver_version(), f"{level // 1000}.{level % 1000 // 10}")

    def gpus(self) -> tuple[FoundGpu, ...]:
        count = self._number("cuDeviceGetCount")
        if not count:
            raise _error("cuDeviceGetCount", 100)
        return tuple(self._gpu(index) for index in range(count))

    def launch(self, index: int) -> None:
        device = self._number("cuDeviceGet", index)
        context, module, function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        memory, output = ctypes.c_uint64(), (ctypes.c_uint32 * COUNT)()
        size = ctypes.c_size_t(ctypes.sizeof(output))
        self._call("cuCtxCreate_v2", ctypes.byref(context), 0, device)
        try:
            self._call("cuModuleLoadData", ctypes.byref(module), PTX.encode())
            self._call("cuModuleGetFunction", ctypes.byref(function), module, b"fill")
            self._call("cuMemAlloc_v2", ctypes.byref(memory), size)
            parameters = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
            self._call("cuLaunchKernel", function, 1, 1, 1, COUNT, 1, 1, 0, None, parameters, None)
            self._call("cuCtxSynchronize")
            self._call("cuMemcpyDtoH_v2", output, memory, size)
        finally:
            self._library.cuCtxDestroy_v2(context)
        if list(output) != [3 * i + 1 for i in range(COUNT)]:
            message = f"A kernel that uses only the driver gave wrong numbers on GPU {index}."
            raise DriverError(Finding("driver-broken", FAIL, message, "Look for Xid errors in dmesg. " + _RELOAD))

    def is_exclusive(self, index: int) -> bool:
        """Whether only one process at a time may use it."""
        return bool(self._number("cuDeviceGetAttribute", _COMPUTE_MODE, self._number("cuDeviceGet", index)))

    def _gpu(self, index: int) -> FoundGpu:
        device, name, memory = (self._number("cuDeviceGet", index), ctypes.create_string_buffer(256), ctypes.c_size_t())
        self._call("cuDeviceGetName", name, len(name), device)
        self._call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        major, minor = (self._number("cuDeviceGetAttribute", attribute, device) for attribute in (_MAJOR, _MINOR))
        return FoundGpu(index, name.value.decode(errors="replace"), f"{major}.{minor}", memory.value >> 20)

    def _number(self, function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        self._call(function, ctypes.byref(value), *arguments)
        return value.value

    def _call(self, function: str, *arguments: Any) -> None:
        code = getattr(self._library, function)(*arguments)
        if code:
            raise _error(function, code)


def _error(function: str, code: int) -> DriverError:
    cause, severity, meaning, fix = ERRORS.get(code, ("driver-broken", FAIL, "the driver does not work", _RELOAD))
    return DriverError(Finding(cause, severity, f"{function} gave error {code}: {meaning}.", fix))


def _closed_device() -> DriverError | None:
    """Some systems open the devices to one group only. CUDA's own error does not say so."""
    if not os.path.exists(CONTROL_DEVICE) or os.access(CONTROL_DEVICE, os.R_OK | os.W_OK):
        return None
    group = os.stat(CONTROL_DEVICE).st_gid
    message = f"This user may not open {CONTROL_DEVICE}, which belongs to group {group}."
    fix = f"Join that group. A container needs --group-add {group}, or with rootless Podman --group-add keep-groups."
    return DriverError(Finding("no-gpu-access", UNKNOWN, message, fix))


def _driver_version() -> str | None:
    text = ctypes.create_string_buffer(96)
    name = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
    try:
        nvml = ctypes.CDLL(name)
        failed = nvml.nvmlInit_v2() or nvml.nvmlSystemGetDriverVersion(text, len(text))
    except (OSError, AttributeError):
        return None
    return None if failed else text.value.decode()
