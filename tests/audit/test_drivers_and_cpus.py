"""The driver of statically linked CUDA, the CPU that a library is for, and libraries that only some GPUs use."""

import pytest

from envbuild.binaries.library import BytesSource, read_library
from tests.support.running import result
from tests.support.wheels import install, library

AARCH64 = 183


def for_cpu(data, machine):
    return data[:18] + bytes([machine, 0]) + data[20:]


def from_toolkit(number, before=b""):
    """`plain` as a toolkit before CUDA 13 marks it. `before` is what LZ4 puts ahead of the header's bytes."""
    data = bytearray(library("plain"))
    container = data.index(bytes.fromhex("50ed55ba"))
    entry, end = container + 16, container + 16 + int.from_bytes(data[container + 8 : container + 16], "little")
    while entry < end:
        payload = entry + int.from_bytes(data[entry + 4 : entry + 8], "little")
        data[entry + 24] = 7
        header = before + data[payload : payload + 20] + bytes([number])
        data[payload : payload + len(header)] = header
        entry = payload + int.from_bytes(data[entry + 8 : entry + 16], "little")
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "toolkit"),
    [
        (library("plain"), (13, 0)),
        (library("plain-compressed"), (13, 0)),
        (library("f"), (12, 8)),  # which is the least that it can be
        (from_toolkit(118), (11, 8)),
        (from_toolkit(124, b"\xf0\x09"), (12, 4)),
    ],
    ids=["13", "13-compressed", "blackwell", "11", "12-lz4"],
)
def test_machine_code_shows_its_toolkit(data, toolkit):
    assert list(read_library(BytesSource(data)).code.toolkits) == [toolkit]


@pytest.mark.parametrize(("toolkit", "causes"), [(118, []), (124, ["driver-too-old"])])
def test_a_package_that_names_no_runtime_still_needs_its_driver(tmp_path, toolkit, causes):
    install(tmp_path, "trees", {"trees/libtrees.so": from_toolkit(toolkit)})
    answer = result("audit", tmp_path, "--gpu", "a100", "--driver", "470")
    assert answer["causes"] == causes
    assert ("trees 1.0 is built with CUDA 12" in answer["text"]) is bool(causes)


def test_a_library_for_another_cpu(tmp_path):
    install(tmp_path, "kit", {"kit/_C.so": library("specialised")})
    assert result("audit", tmp_path, "--gpu", "gh200")["causes"] == ["wrong-cpu"]
    install(tmp_path, "arm", {f"arm/{name}.so": for_cpu(library("specialised"), AARCH64) for name in "ab"})
    answer = result("audit", tmp_path, "--gpu", "h100")
    assert answer["causes"] == ["wrong-cpu"]
    assert "kit 1.0 is built for x86_64" in answer["text"]


def test_an_attention_library_for_later_gpus_is_a_note(tmp_path):
    files = {"vllm/_C.abi3.so": library("specialised"), "vllm/vllm_flash_attn/_vllm_fa2_C.abi3.so": library("plain")}
    install(tmp_path, "vllm", files)
    answer = result("audit", tmp_path, "--gpu", "t4")
    assert answer["verdict"] == "ok"
    assert "another attention backend" in answer["notes"][0]


@pytest.mark.parametrize(("name", "causes"), [("vllm", []), ("other", ["arch-too-old"])])
def test_libraries_that_share_one_set_of_general_kernels_are_judged_as_one(tmp_path, name, causes):
    install(tmp_path, name, {f"{name}/_C.so": library("specialised"), f"{name}/_moe_C.so": library("plain")})
    assert result("audit", tmp_path, "--gpu", "t4")["causes"] == causes


def test_what_a_package_opens_by_name_is_known_from_its_row(tmp_path):
    install(tmp_path, "ctranslate2", {"ctranslate2.libs/libctranslate2.so.4": from_toolkit(128)}, "4.6.3")
    answer = result("audit", tmp_path, "--gpu", "a100")
    assert (answer["verdict"], answer["causes"]) == ("warn", ["missing-library"])
    assert "libcublas.so.12" in answer["text"]
    install(tmp_path, "nvidia-cublas-cu12", {"nvidia/cublas/lib/libcublas.so.12": library("stand-in")})
    assert result("audit", tmp_path, "--gpu", "a100")["verdict"] == "ok"
