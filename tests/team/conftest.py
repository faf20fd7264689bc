from tests.projects.conftest import dated  # noqa: F401
from tests.settle.conftest import project  # noqa: F401
