"""Which other Pythons are worth asking uv about, after a conflict."""

import pytest

from envbuild.resolve.python_choice import would_recur
from envbuild.resolve.uv_errors import NoSolution

BY_A_MARKER = "Because ray==2.58 depends on pydantic{python_full_version < '3.14'}>=2.5 and you require pydantic<2.5"


@pytest.mark.parametrize(
    ("explanation", "python", "recurs"),
    [
        (BY_A_MARKER, "3.10", True),
        (BY_A_MARKER, "3.14", False),
        ("Because numpy==2.5 depends on Python>=3.13", "3.13", False),
        ("Because torch==2.0 has no wheels with a matching ABI tag", "3.10", False),
    ],
)
def test_after_a_conflict_on_3_12(explanation, python, recurs):
    assert would_recur(NoSolution(explanation), "3.12", python) == recurs
