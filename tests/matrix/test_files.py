import pytest

from envbuild.core.versions import series
from tests.support.running import result
from tools.sweep import rows


def test_every_shipped_file_is_valid_and_every_cuda_is_known(matrix):
    assert matrix.symptoms
    assert matrix.harmless
    assert matrix.audit
    assert matrix.bases
    assert matrix.packages.rules
    for framework in map(matrix.framework, matrix.framework_names):
        for build in (build for release in framework.releases for build in framework.builds(release) if build.cuda):
            assert matrix.toolkit(build.cuda), build
            assert matrix.sonames(build.cuda)
            assert build.cudnn, build
            assert matrix.cudnn_targets(build.cudnn, build.cuda, build.platform.cpu)
            assert build.source or build.index or build.elsewhere, "the default index's builds are measured"


def test_the_sweep_has_passed_for_every_minor(matrix):
    passed = {(row.framework, row.version) for row in matrix.sweeps if not row.failure}
    assert set(rows(matrix)) <= passed
    assert {series(release) for name, release in passed if name == "torch"} >= {"1.4", "2.0", "2.16"}


def test_a_team_lays_its_rows_over_the_shipped_ones(tmp_path):
    (tmp_path / "frameworks").mkdir()
    (tmp_path / "gpus.toml").write_text(
        '[[models]]\ncapability = "8.0"\nkind = "data-centre"\nmemory."House X1" = [64]\n'
    )
    (tmp_path / "frameworks/torch.toml").write_text(
        '[[build]]\nversion = "1.12.1"\nplatform = "linux-x86_64"\ncuda = "11.3"\narchs = "80"\npythons = "3.10"\n'
    )
    answer = result("check", "--gpu", "house x1", "--framework", "torch==1.12.1", env={"ENVBUILD_MATRIX": tmp_path})
    assert (answer["verdict"], answer["plan"]["cuda"], answer["plan"]["evidence"]) == ("ok", "11.3", "documented")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('toolkit = [{ cuda = "14.0", linux = 700, windows = "700" }]', "toolkit row 1: key `linux`"),
        ('toolkit = [{ cuda = "14.0", windows = "700" }]', "key `linux` is missing"),
        ('toolkit = [{ cuda = "14.0", linus = "1" }]', "key `linus`"),
        ("toolkits = []", "key `toolkits`"),
        ("toolkit = [", "cannot be read"),
    ],
)
def test_an_error_names_the_file_and_the_key(tmp_path, text, named):
    (tmp_path / "cuda.toml").write_text(text)
    answer = result("check", "--gpu", "t4", "--framework", "torch", env={"ENVBUILD_MATRIX": tmp_path})
    assert answer["exit"] == 2
    assert str(tmp_path / "cuda.toml") in answer["text"]
    assert named in answer["text"]
