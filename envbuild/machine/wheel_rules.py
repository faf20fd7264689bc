"""Which wheels and libraries are checked for damage."""

from envbuild.matrix.catalogue import Matrix
from envbuild.suite.config import LibrarySet, WheelPatterns


def wheel_rules(matrix: Matrix) -> WheelPatterns:
    """The matrix's rows, in the form that travels into an image."""
    audit = matrix.audit
    sets = tuple(LibrarySet(row.name, row.pattern, row.parts, row.effect, row.partial_in) for row in audit.sets)
    return WheelPatterns(
        gpu_wheels="|".join(audit.gpu_wheels),
        gpu_libraries="|".join(audit.gpu_libraries),
        spare="|".join(audit.spare),
        sets=sets,
        wrong_records="|".join(audit.wrong_records),
    )
