"""`check` with a GPU package, by the shipped rows."""

import pytest

from envbuild import api
from envbuild.core.versions import series
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.request import Request
from envbuild.workflows.check import check_request

# GPU, driver, torch, package; then the cause, and what the fix names
CASES = [
    ("a100", "535", "2.5.1", "onnxruntime-gpu", "driver-too-old", "onnxruntime-gpu==1.26.0"),
    ("a100", "580", "2.5.1", "onnxruntime-gpu", "cuda-mismatch", "onnxruntime-gpu==1.26.0"),
    ("a100", "535", "2.5.1", "onnxruntime-gpu==1.20.2", "", ""),
    ("a100", "", "2.2.2", "onnxruntime-gpu==1.15.1", "cuda-mismatch", "--cuda 11"),  # it loads CUDA from Python
    ("a100", "", "2.5.1", "ctranslate2==4.4.0", "cudnn-mismatch", "ctranslate2==4.5.0"),
    ("a100", "", "2.16.0", "ctranslate2", "cuda-mismatch", "--cuda 12"),
    ("h100", "", "2.5.1", "ctranslate2==4.5.0", "ptx-only", ""),
    ("h100", "535", "2.5.1", "ctranslate2==4.6.3", "driver-too-old", "ctranslate2==4.6.0"),
    ("gh200", "", "2.11.0", "ctranslate2", "cpu-build", "No release"),
    ("a100", "470", "2.0.1", "xgboost", "driver-too-old", "xgboost==2.0.3"),
    ("a100", "580", "2.16.0", "xgboost==2.1.4", "file-clash", "xgboost=="),
    ("a100", "", "2.10.0", "xformers", "missing-library", "xformers==0.0.35"),
    ("a100", "", "2.5.1", "xformers==0.0.30", "abi-mismatch", "xformers==0.0.29.post1"),
    ("t4", "", "2.8.0", "xformers", "", ""),  # its attention library for later GPUs is optional
    ("t4", "", "2.8.0", "vllm", "", ""),
    ("v100", "", "2.0.1", "bitsandbytes==0.41.1", "", ""),  # it has a second build for older GPUs
    ("a100", "", "2.6.0", "bitsandbytes==0.43.0", "cuda-mismatch", "bitsandbytes==0.43.1"),
    ("a100", "", "2.4.0", "bitsandbytes==0.50.0", "", ""),
    ("a100", "", "2.9.1+cu129", "bitsandbytes==0.50.0", "", ""),  # it falls back to its library for 12.8
    ("gh200", "", "2.11.0", "bitsandbytes==0.42.0", "wrong-cpu", "bitsandbytes==0.48.0"),
    ("a100", "", "2.16.0", "faiss-gpu-cu12", "", ""),  # it brings its own CUDA 12
    ("a100", "", "2.14.1+cu126", "torchcodec", "", ""),  # that comes from torch's own index
    ("a100", "", "2.7.1", "torchcodec==0.9.0", "abi-mismatch", "torchcodec==0.5"),
    ("v100", "", "2.8.0", "flashinfer-python", "arch-too-old", "No release"),
    ("a100", "", "2.5.1", "onnxruntime-gpu==99", "unknown-release", "matrix refresh --package"),
]


@pytest.mark.parametrize(("gpu", "driver", "torch", "package", "cause", "fix"), CASES)
def test_a_package_beside_torch(matrix, gpu, driver, torch, package, cause, fix):
    request = Request((gpu,), (f"torch=={torch}",), driver, packages=(package,))
    findings = check_request(request, "linux", matrix).findings
    assert [finding.cause for finding in findings] == ([cause] if cause else [])
    assert fix in "".join(finding.fix for finding in findings)


@pytest.mark.parametrize(("torch", "fails"), [("2.9.0+cu130", True), ("2.10.0+cu130", False)])
def test_tritons_ptxas_must_know_the_gpu(torch, fails):
    assert ("ptxas of CUDA 12.8" in str(api.check("gb10", f"torch=={torch}")["findings"])) is fails


@pytest.mark.parametrize("text", ["", "two words", "a @ https://example.invalid/a.whl", "../a", "a==1+cu118"])
def test_a_package_that_cannot_be_read_is_bad_input(text):
    with pytest.raises(api.BadInput, match="package"):
        api.check("a100", "torch", packages=[text])


def test_every_followed_package_has_rows_of_known_toolkits(matrix):
    for name in matrix.gpu_wheels.measured:
        rows = matrix.gpu_wheels.rows(name)
        assert rows, name
        assert all(row.source and not row.hashes for row in rows)
        assert all(matrix.toolkit(series(row.cuda)) for row in rows if row.cuda), name


def test_a_framework_alone_reads_no_other_packages_rows(matrix):
    fresh = Matrix(matrix.folders)
    check_request(Request(("a100",), ("torch",)), "linux", fresh)
    assert [path.stem for path in fresh._layers._documents if "wheels" in str(path.relative_to(matrix.folders[0]))] == [
        "triton"
    ]


def test_no_row_loads_one_library_in_two_majors(matrix):
    for name in matrix.gpu_wheels.measured:
        for row in matrix.gpu_wheels.rows(name):
            stems = [soname.partition(".")[0] for soname in row.loads]
            assert len(stems) == len(set(stems)), row.source
