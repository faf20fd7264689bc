"""A repeated `make` or `install` does no work, and any change brings the work back."""

from pathlib import Path

import pytest

from tests.projects.conftest import dated  # noqa: F401
from tests.settle.conftest import project  # noqa: F401
from tests.support.confinement import needs_confinement
from tests.support.index import wheel
from tests.support.projects import TRAINS, write
from tests.support.running import needs_git, result
from tests.support.settling import moved, start
from tests.virtualenv.test_install import make, server  # noqa: F401


@needs_git
def test_make(project):  # noqa: F811
    start("torch")
    first, second = result("make"), result("make")
    assert "Resolving" in first["stderr"]
    assert second == first | {"stderr": ""}
    assert "Resolving" in result("make", env={"UV_HTTP_TIMEOUT": 99})["stderr"]
    result("make")
    write({"train.py": TRAINS.format("import einops")})
    assert moved(result("make")) == {"einops": "0.8.0"}
    assert moved(result("make")) == {}
    Path("gpu-env/Dockerfile").unlink()
    result("make")
    assert Path("gpu-env/Dockerfile").exists()


def install():
    return result("install", "--venv", ".venv", "--no-audit")


def adding(line):
    Path("requirements.txt").write_text(f"{Path('requirements.txt').read_text()}\n{line}")
    assert result("make")["exit"] == 0
    return install()


@needs_confinement
@pytest.mark.index
def test_install(server):  # noqa: F811
    server.add("simple", wheel("optional", "1", files={"optional.py": "raise OSError('broken')"}))
    write({"train.py": TRAINS.format("import left\ntry: import optional\nexcept ImportError: pass")})
    make(server, "left", "--project", ".", "--as-of", "today")
    assert install()["causes"] == []
    assert install()["stderr"] == ""
    added = adding("right")
    assert "Importing right" in added["stderr"]
    assert "framework" not in added["stderr"]

    module = next(Path(".venv").glob("lib/*/site-packages/left/__init__.py"))
    module.unlink()
    module.write_text("import absent")
    assert install()["causes"] == ["import-failed"]
    module.write_text("")
    assert install()["causes"] == []
    assert adding("optional")["causes"] == ["import-failed"]
