"""`check` for packages that the index has only as source, and for documented faults on new cards."""

import pytest

from envbuild import api


@pytest.mark.parametrize(
    ("gpu", "torch", "package", "causes"),
    [
        ("a100", "2.6.0+cu124", "flash-attn==2.7.4.post1", []),
        ("h100", "2.8.0+cu128", "flash-attn", []),
        ("a100", "2.8.0+cu128", "flash-attn==2.7.4.post1", ["no-wheel"]),
        ("a100", "2.10.0+cu130", "flash-attn==2.8.3", ["no-wheel"]),
        ("t4", "2.6.0+cu124", "flash-attn==2.7.4.post1", ["arch-too-old"]),
        ("t4", "2.0.1+cu118", "flash-attn==1.0.9", ["unknown-release"]),
        ("b200", "2.7.0+cu128", "flash-attn==2.8.2", []),
        ("a100", "2.6.0+cu124", "mamba-ssm==2.2.4", ["no-wheel"]),
        ("a100", "2.6.0+cu124", "deepspeed", ["build-toolchain"]),
        ("rtx5090", "2.8.0+cu128", "xformers==0.0.32.post2", ["library-fails", "ptx-only"]),
        ("rtx5090", "2.9.0+cu128", "xformers==0.0.33.post1", ["ptx-only"]),
        ("rtx5090", "2.7.1+cu128", "", ["library-fails"]),
        ("rtx5090", "2.8.0+cu128", "", []),
    ],
)
def test_a_package_beside_torch(gpu, torch, package, causes):
    checked = api.check(gpu, f"torch=={torch}", driver="580", packages=[package] if package else [])
    assert [finding["cause"] for finding in checked["findings"]] == causes
