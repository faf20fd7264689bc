from pathlib import Path

import pytest

from envbuild.suite.entries import Entry, try_entry
from tests.support.confinement import needs_confinement
from tests.support.projects import write

pytestmark = needs_confinement


def attempt(files, path="train.py", package="", folders=("",)):
    write(files)
    return try_entry(Entry(path, package, folders), Path.cwd())


def test_only_the_imports_and_what_sets_the_path_are_run():
    script = (
        "import os, sys\nHERE = os.path.dirname(__file__)\nos.abort()\nsys.path.append(HERE + '/lib')\n"
        "import helper\ntry:\n    import absent\nexcept ImportError:\n    pass\nos.abort()\n"
    )
    found = attempt({"train.py": script, "lib/helper.py": "print('imported', flush=True)"})
    assert not found.error
    assert found.log == "imported\n"


def test_a_module_of_a_package_runs_within_it():
    files = {"src/pkg/__init__.py": "", "src/pkg/train.py": "from . import a\n", "src/pkg/a.py": "import absent"}
    found = attempt(files, "src/pkg/train.py", "pkg", ("src",))
    assert found.is_missing
    assert found.where == "src/pkg/a.py:1"
    assert "`packages`" in found.finding().fix


def test_the_package_that_lacks_a_name_is_found_behind_a_wrapping_error():
    wrapped = (
        "try:\n    from click import absent\nexcept ImportError as error:\n    raise RuntimeError('lazy') from error"
    )
    found = attempt({"train.py": "import lazy", "lazy.py": wrapped})
    assert (found.provider, found.importer, found.finding().cause) == ("click", "", "import-failed")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("import os\nos.abort()", "import-failed"), ("1 / 0", "import-failed"), ("open('data.bin')", "imports-unproven")],
)
def test_other_endings(text, cause):
    assert attempt({"train.py": "import other", "other.py": text}).finding().cause == cause
