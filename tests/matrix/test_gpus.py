import pytest

from envbuild.core.errors import BadInput, Unknown


@pytest.mark.parametrize(
    ("typed", "name", "capability"),
    [
        ("a100", "A100", "8.0"),
        ("a6000", "RTX A6000", "8.6"),
        ("NVIDIA A100-SXM4-40GB", "A100", "8.0"),
        ("NVIDIA A100 80GB PCIe MIG 1g.10gb", "A100", "8.0"),
        ("3090", "RTX 3090", "8.6"),
        ("rtx3090", "RTX 3090", "8.6"),
        ("GTX 3090", "RTX 3090", "8.6"),
        ("4070tisuper", "RTX 4070 Ti SUPER", "8.9"),
        ("NVIDIA RTX4070 (laptop)", "RTX 4070 Laptop", "8.9"),
        ("Nvidia 970GTX", "GTX 970", "5.2"),
        ("Tesla K40m", "K40", "3.5"),
        ("Tesla V100-SXM2-32GB", "V100", "7.0"),
        ("Quadro M2000", "Quadro M2000", "5.2"),
        ("Quadro M2000M", "Quadro M2000M", "5.0"),
        ("Quadro RTX 6000", "Quadro RTX 6000", "7.5"),
        ("Quadro 6000", "Quadro 6000", "2.0"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada", "8.9"),
        ("Quadro RTX A6000", "RTX A6000", "8.6"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTX PRO 6000 Blackwell", "12.0"),
        ("NVIDIA H100 80GB HBM3", "H100", "9.0"),
        ("NVIDIA GH200 480GB", "GH200", "9.0"),
        ("NVIDIA GB10", "GB10", "12.1"),
        ("GeForce GTX 1060 6GB", "GTX 1060", "6.1"),
        ("GRID V100DX-16Q", "V100", "7.0"),
        ("NVIDIA A10G", "A10G", "8.6"),
        ("TITAN X (Pascal)", "TITAN X Pascal", "6.1"),
        ("GeForce GTX TITAN X", "GTX TITAN X", "5.2"),
        ("GeForce GTX 1650 Ti with Max-Q Design", "GTX 1650 Ti", "7.5"),
        ("sm_86", "sm_86", "8.6"),
        ("12.0", "sm_120", "12.0"),
    ],
)
def test_names_as_people_write_them(matrix, typed, name, capability):
    gpu = matrix.gpus.find(typed)
    assert (gpu.name, str(gpu.capability)) == (name, capability)


def test_every_model_is_found_by_its_name_and_its_slug(matrix):
    for gpu in matrix.gpus.models:
        assert matrix.gpus.find(gpu.name) == matrix.gpus.find(gpu.slug) == gpu


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rtx 6000", "rtx-6000-ada"), ("titan x", "titan-x-pascal"), ("a1oo", "sm_XX"), ("rtx3900", "rtx-3090")],
)
def test_an_ambiguous_or_misspelt_name_is_bad_input(matrix, typed, offered):
    with pytest.raises(BadInput) as caught:
        matrix.gpus.find(typed)
    assert offered in caught.value.finding.fix


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("NVIDIA GeForce RTX 7090", "unknown-gpu"),
        ("sm_135", "unknown-gpu"),
        ("Jetson AGX Orin", "not-covered"),
        ("sm_87", "not-covered"),
        ("AMD MI300X", "not-covered"),
    ],
)
def test_a_real_gpu_that_is_not_known(matrix, typed, cause):
    with pytest.raises(Unknown) as caught:
        matrix.gpus.find(typed)
    assert caught.value.finding.cause == cause


def test_memory_follows_the_name(matrix):
    assert matrix.gpus.find("A100-SXM4-80GB").memory == (80,)
    assert matrix.gpus.find("RTX 4090 Laptop GPU").memory == (16,)
