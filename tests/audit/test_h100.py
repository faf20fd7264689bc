"""The audit beside what a real H100 and its driver did."""

import json
from collections import Counter

import pytest

from envbuild.audit.verdict import audit
from envbuild.binaries.elf import Links
from envbuild.binaries.fatbin import GpuCode
from envbuild.binaries.kernels import general_targets, library_support
from envbuild.binaries.library import Library
from envbuild.binaries.tree import BinaryTree
from envbuild.core.arch import format_targets, parse_targets, support
from envbuild.core.findings import verdict
from tests.support.running import FIXTURES, result

H100 = FIXTURES / "h100"
ANSWERS = [line.split()[:3:2] for line in (H100 / "driver-answers.txt").read_text().splitlines()]


def test_the_driver_was_asked_22_times():
    assert Counter(code for _, code in ANSWERS) == {"0": 10, "209": 11, "222": 1}


@pytest.mark.parametrize(("built", "code"), ANSWERS)
def test_the_rule_agrees_with_the_driver(built, code, matrix):
    codes, _, isa = built.partition("@")
    targets = frozenset(parse_targets(codes.replace(",", " ")))
    version = tuple(map(int, (isa or "9.0").split(".")))
    gpu_code = GpuCode(Counter([targets]), set(), {t: version for t in targets if t.ptx}, Counter())
    tree = BinaryTree(libraries={"/k.so": Library("x86_64", Links(), gpu_code)})
    findings = audit(tree, (matrix.gpus.find("h100"),), "580.178.04", None, matrix).findings
    causes = {"0": ("ptx-only",), "209": ("arch-too-new", "arch-too-old"), "222": ("driver-too-old",)}[code]
    assert (verdict(findings) == "fail") is (code != "0")
    assert all(finding.cause in causes for finding in findings)


def test_cudnn_is_said_to_be_built_for_the_gpus_that_it_serves(matrix):
    counted = json.loads((H100 / "cudnn-containers.json").read_text())
    containers = Counter({frozenset(parse_targets(targets)): count for targets, count in counted.items()})
    listed = general_targets(containers)
    assert format_targets(listed) == "75 80 86 90 100 120"
    for name in ("v100", "t4", "a100", "4090", "h100", "b200", "5090"):
        capability = matrix.gpus.find(name).capability
        assert support(listed, capability) is library_support(containers, capability)


def test_what_nvidia_smi_said_is_an_h100(nvidia_smi):
    nvidia_smi(tuple((H100 / "nvidia-smi-query.txt").read_text().strip().split(", ")))
    answer = result("check", "--gpu", "auto", "--framework", "torch==2.11.0")
    assert (answer["verdict"], answer["plan"]["gpus"]) == ("ok", [{"name": "H100", "capability": "9.0"}])
