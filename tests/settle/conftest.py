import pytest

from tests.projects.conftest import dated  # noqa: F401
from tests.support.index import wheel

# Each release, with its day and its requirements. The projects of these tests are committed on 2024-06-01.
RELEASES = [
    ("pygments", "2.17", "2023-11-01", []),
    ("pygments", "2.19", "2025-01-06", []),
    ("pygments", "2.20", "2026-03-01", []),
    ("rich", "13.0.0", "2022-12-30", ["pygments>=2.13,<3"]),
    ("rich", "13.7.1", "2024-02-28", ["pygments>=2.13,<3"]),
    ("rich", "14.0.0", "2025-03-30", ["pygments>=2.19,<3"]),
    ("rich", "14.2.0", "2025-10-09", ["pygments>=2.19,<3"]),
    ("numpy", "2.0.0", "2024-05-20", []),
    ("pandas", "2.0.3", "2023-06-28", ["numpy>=1.21"]),
    ("pandas", "2.1.4", "2023-12-08", ["numpy>=1.22,<2"]),
    ("pandas", "2.2.2", "2024-04-10", ["numpy>=1.22"]),
    ("pandas", "2.3.0", "2025-06-05", ["numpy>=1.22"]),
    ("einops", "0.8.0", "2024-04-28", []),
    ("einops", "0.8.1", "2025-02-09", []),
]


@pytest.fixture
def project(dated, index):  # noqa: F811
    for name, release, day, requires in RELEASES:
        index.add("simple", wheel(name, release, requires), on=day)
    return dated
