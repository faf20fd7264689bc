import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.binaries.elf import Corrupt
from envbuild.binaries.kernels import library_support
from envbuild.binaries.library import BytesSource, read_library
from envbuild.binaries.tree import BinaryTree
from envbuild.core.arch import Capability, format_targets
from tests.support.running import FIXTURES


def data(name):
    return (FIXTURES / "libraries" / f"{name}.so").read_bytes()


def read(name):
    return read_library(BytesSource(data(name)))


@pytest.mark.parametrize("packing", ["", "-compressed"])
@pytest.mark.parametrize(
    ("name", "targets"), [("plain", "80 86"), ("ptx", "compute_80"), ("a", "90a+PTX"), ("f", "100f+PTX")]
)
def test_the_targets_that_nvcc_was_asked_for(name, packing, targets):
    assert [format_targets(container) for container in read(name + packing).code.containers] == [targets]


def test_ptx_shows_its_toolkit(matrix):
    assert [matrix.toolkit_writing(isa).cuda for isa in read("ptx").code.ptx_isa.values()] == ["13.0"]


def test_a_container_with_no_kernel_is_not_gpu_code():
    code = read("empty").code
    assert not code.containers
    assert format_targets(code.stubs) == "75"


def test_needs_and_search_path():
    links = read("needs-12").links
    assert {"libcudart.so.12", "libcuda.so.1"} <= set(links.needed)
    assert links.search == ("$ORIGIN/../libs",)


@pytest.mark.parametrize(
    ("name", "served"),
    [("specialised", ["7.5", "8.0", "9.0"]), ("stray", ["7.5"]), ("separate", ["8.0", "9.0"]), ("a", ["9.0"])],
)
def test_specialised_kernels_raise_no_alarm_and_strays_pass_nothing(name, served):
    containers = read(name).code.containers
    assert [
        gpu for gpu in ("7.0", "7.5", "8.0", "9.0", "12.0") if library_support(containers, Capability.parse(gpu))
    ] == served


@given(st.integers(6, len(data("plain")) - 1))
def test_a_truncated_file_is_never_read_as_whole(length):
    with pytest.raises(Corrupt):
        read_library(BytesSource(data("plain")[:length]))


@given(st.data())
def test_damage_to_a_header_is_read_or_refused(draw):
    damaged = bytearray(data("plain-compressed"))
    headers = [
        0,
        damaged.index(struct.pack("<I", 0xBA55ED50)),
        *range(struct.unpack_from("<Q", damaged, 40)[0], len(damaged) - 64, 64),
    ]
    for _ in range(3):
        at = draw.draw(st.sampled_from(headers)) + draw.draw(st.integers(0, 56))
        damaged[at : at + 8] = draw.draw(st.sampled_from([b"\xff" * 8, bytes(8), b"\x01" + bytes(7)]))
    try:
        library = read_library(BytesSource(bytes(damaged)))
    except Corrupt:
        return
    assert library is None or library.code.containers.total() <= 1


def test_links_resolve_inside_the_tree_and_loops_end():
    tree = BinaryTree(links={"/lib": "usr/lib", "/usr/lib/a.so": "../../../opt/b.so", "/x": "/y", "/y": "/x"})
    assert tree.resolve("/lib/a.so") == "/opt/b.so"
    assert tree.resolve("/x/lib.so") == ""
